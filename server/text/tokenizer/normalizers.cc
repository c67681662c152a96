#include "server/text/tokenizer/normalizers.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "server/text/tokenizer/character_map.h"
#include "server/text/tokenizer/pattern.h"
#include "utf8proc.h"

namespace inferry {
namespace {

// `map(code, emit)` emits what takes a character's place.
template <typename Map>
AlignedText Mapped(const AlignedText& text, Map map) {
  AlignedText result;
  result.chars.reserve(text.size());
  result.origins.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i)
    map(text.chars[i], [&](char32_t code) { result.Append(code, text.origins[i]); });
  return result;
}

AlignedText Without(const AlignedText& text, absl::string_view category) {
  return Mapped(text, [&](char32_t code, auto emit) {
    if (code < 0x80 || CategoryOf(code).substr(0, category.size()) != category) emit(code);
  });
}

AlignedText CleanAsBert(const AlignedText& text) {
  return Mapped(text, [](char32_t code, auto emit) {
    const absl::string_view category = CategoryOf(code);
    const bool is_control =
        category[0] == 'C' && category != "Cn" && code != '\t' && code != '\n' && code != '\r';
    if (!is_control && code != 0xfffd) emit(IsWhiteSpace(code) ? ' ' : code);
  });
}

AlignedText CleanAsNmt(const AlignedText& text) {
  return Mapped(text, [](char32_t code, auto emit) {
    constexpr std::u32string_view kBlanks =
        U"\t\n\f\r\u1680\u200b\u200c\u200d\u200e\u200f\u2028\u2029\u2581\ufeff\ufffd";
    if (kBlanks.find(code) != kBlanks.npos) return emit(' ');
    if ((code == 0 || code >= 0x20) && code != 0x7f && code != 0x8f && code != 0x9f) emit(code);
  });
}

AlignedText IsolateIdeographs(const AlignedText& text) {
  static constexpr TextRange kBlocks[] = {
      {0x3400, 0x4dc0},   {0x4e00, 0xa000},   {0xf900, 0xfb00},  {0x20000, 0x2a6e0},
      {0x2a700, 0x2b820}, {0x2b920, 0x2ceb0}, {0x2f800, 0x2fa20}};
  return Mapped(text, [](char32_t code, auto emit) {
    const bool is_ideograph =
        code >= kBlocks[0].begin && std::ranges::any_of(kBlocks, [&](TextRange block) {
          return code >= block.begin && code < block.end;
        });
    if (is_ideograph) emit(' ');
    emit(code);
    if (is_ideograph) emit(' ');
  });
}

AlignedText Decomposed(const AlignedText& text, bool is_compatible) {
  AlignedText result = Mapped(text, [&](char32_t code, auto emit) {
    if (code < 0x80) return emit(code);
    std::array<utf8proc_int32_t, 32> parts{};
    // NOLINTNEXTLINE(bugprone-suspicious-enum-usage): the options are flags.
    const auto options =
        static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (is_compatible ? UTF8PROC_COMPAT : 0));
    const auto count = utf8proc_decompose_char(static_cast<int32_t>(code), parts.data(),
                                               parts.size(), options, nullptr);
    for (int i = 0; i < count; ++i) emit(parts[i]);
  });
  const auto rank = [](char32_t code) {
    return utf8proc_get_property(static_cast<int32_t>(code))->combining_class;
  };
  for (auto first = result.chars.begin(); first != result.chars.end();) {
    const auto last =
        std::find_if(first, result.chars.end(), [&](char32_t code) { return rank(code) == 0; });
    if (last - first > 1) std::ranges::stable_sort(first, last, {}, rank);
    first = last == first ? last + 1 : last;
  }
  return result;
}

// Characters compose only within a grapheme.
AlignedText Composed(const AlignedText& text) {
  AlignedText result;
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    end = GraphemeEnd(text.chars, begin);
    std::vector<utf8proc_int32_t> codes(text.chars.begin() + begin, text.chars.begin() + end);
    // NOLINTNEXTLINE(bugprone-suspicious-enum-usage): the options are flags.
    const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
    const auto count = utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options);
    for (int i = 0; i < count; ++i) result.Append(codes[i], text.OriginOf(begin, end));
  }
  return result;
}

AlignedText Stripped(bool left, bool right, const AlignedText& text) {
  size_t begin = 0;
  size_t end = text.size();
  while (left && begin < end && IsWhiteSpace(text.chars[begin])) ++begin;
  while (right && begin < end && IsWhiteSpace(text.chars[end - 1])) --end;
  return text.Slice(begin, end);
}

AlignedText Replaced(const TextPattern& pattern, const std::u32string& content,
                     const AlignedText& text) {
  AlignedText result;
  size_t at = 0;
  const auto keep_until = [&](size_t end) {
    for (; at < end; ++at) result.Append(text.chars[at], text.origins[at]);
  };
  for (const auto [begin, end] : pattern(text.chars)) {
    keep_until(begin);
    result.Append(content, text.OriginOf(begin, at = end));
  }
  keep_until(text.size());
  return result;
}

}  // namespace

AlignedText ToLowerCase(const AlignedText& text) {
  return Mapped(text, [](char32_t code, auto emit) {
    emit(utf8proc_tolower(static_cast<int32_t>(code)));
    if (code == 0x130) emit(0x307);  // The one lower case of two characters.
  });
}

absl::Status ReadNormalizers(const nlohmann::json& config, std::vector<Normalizer>& steps) {
  if (config.is_null()) return absl::OkStatus();
  const std::string type = config.at("type");
  if (type == "Sequence") {
    for (const nlohmann::json& inner : config.at("normalizers"))
      RETURN_IF_ERROR(ReadNormalizers(inner, steps));
  } else if (type == "BertNormalizer") {
    const bool lowers = config.at("lowercase");
    if (config.at("clean_text")) steps.emplace_back(CleanAsBert);
    if (config.at("handle_chinese_chars")) steps.emplace_back(IsolateIdeographs);
    if (MemberOr(config, "strip_accents", lowers))
      steps.emplace_back(
          [](const AlignedText& text) { return Without(Decomposed(text, false), "Mn"); });
    if (lowers) steps.emplace_back(ToLowerCase);
  } else if (type == "NFD" || type == "NFKD" || type == "NFC" || type == "NFKC") {
    steps.emplace_back(
        [type](const AlignedText& text) { return Decomposed(text, type[2] == 'K'); });
    if (type.back() == 'C') steps.emplace_back(Composed);
  } else if (type == "Lowercase") {
    steps.emplace_back(ToLowerCase);
  } else if (type == "StripAccents") {
    steps.emplace_back([](const AlignedText& text) { return Without(text, "M"); });
  } else if (type == "Strip") {
    steps.emplace_back(std::bind_front(Stripped, config.at("strip_left").get<bool>(),
                                       config.at("strip_right").get<bool>()));
  } else if (type == "Replace") {
    ASSIGN_OR_RETURN(const TextPattern pattern, ReadPattern(config.at("pattern")));
    steps.emplace_back(
        std::bind_front(Replaced, pattern, ToUtf32(config.at("content").get<std::string>())));
  } else if (type == "Prepend") {
    steps.emplace_back([prefix = ToUtf32(config.at("prepend").get<std::string>())](
                           const AlignedText& text) { return WithPrefix(prefix, text); });
  } else if (type == "Nmt") {
    steps.emplace_back(CleanAsNmt);
  } else if (type == "ByteLevel") {
    steps.emplace_back(ToByteLevel);
  } else if (type == "Precompiled") {
    ASSIGN_OR_RETURN(const CharacterMap map, CharacterMap::Parse(MemberOr<std::string>(
                                                 config, "precompiled_charsmap", "")));
    steps.emplace_back(std::bind_front(&CharacterMap::Apply, map));
  } else {
    return UnknownPart("normalizer", type);
  }
  return absl::OkStatus();
}

}  // namespace inferry
