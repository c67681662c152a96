#include "server/text/tokenizer/pattern.h"

#include <array>
#include <memory>
#include <stdexcept>

#define PCRE2_CODE_UNIT_WIDTH 32
#include "pcre2.h"

namespace inferry {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

std::vector<TextRange> FindAll(const pcre2_code& code, std::u32string_view text) {
  // Backtracking gets this many steps for each character that is left.
  constexpr size_t kStepsPerCharacter = 64;
  const Owned<pcre2_match_data> data(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const Owned<pcre2_match_context> context(pcre2_match_context_create(nullptr),
                                           pcre2_match_context_free);
  if (data == nullptr || context == nullptr) throw std::bad_alloc();
  pcre2_set_match_limit(context.get(),
                        std::min<size_t>(kStepsPerCharacter * (text.size() + 64), UINT32_MAX));
  std::vector<TextRange> matches;
  for (size_t at = 0; at < text.size();) {
    const int result =
        pcre2_match(&code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                    PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, data.get(), context.get());
    if (result == PCRE2_ERROR_NOMATCH) break;
    const PCRE2_SIZE* range = pcre2_get_ovector_pointer(data.get());
    if (result < 0 || range[0] < at || range[1] <= range[0])
      throw std::length_error(
          "a regular expression of the tokenizer backtracks too much on this text");
    matches.push_back({static_cast<uint32_t>(range[0]), static_cast<uint32_t>(at = range[1])});
  }
  return matches;
}

absl::StatusOr<TextPattern> Compile(absl::string_view expression, uint32_t options) {
  const std::u32string chars = ToUtf32(expression);
  int error = 0;
  PCRE2_SIZE offset = 0;
  const std::shared_ptr<pcre2_code> code(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(chars.c_str()), chars.size(), options | PCRE2_UTF,
                    &error, &offset, nullptr),
      pcre2_code_free);
  if (code != nullptr) return [code](std::u32string_view text) { return FindAll(*code, text); };
  std::array<char32_t, 256> message{};
  pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
  return InvalidArgument("the regular expression ", Quoted(expression),
                         " is refused: ", ToUtf8(message.data()));
}

}  // namespace

absl::StatusOr<TextPattern> RegexPattern(absl::string_view expression) {
  return Compile(expression, PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C);
}

TextPattern CharacterPattern(const std::function<bool(char32_t)>& test) {
  return [test](std::u32string_view text) {
    std::vector<TextRange> matches;
    for (uint32_t i = 0; i < text.size(); ++i) {
      if (test(text[i])) matches.push_back({i, i + 1});
    }
    return matches;
  };
}

absl::StatusOr<TextPattern> ReadPattern(const nlohmann::json& pattern) {
  if (pattern.contains("String"))
    return Compile(pattern["String"].get<std::string>(), PCRE2_LITERAL);
  return RegexPattern(pattern.at("Regex").get<std::string>());
}

absl::Status UnknownPart(const char* part, absl::string_view type) {
  return absl::UnimplementedError(
      absl::StrCat("the ", part, " ", Quoted(type), " is not supported"));
}

}  // namespace inferry
