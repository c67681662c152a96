#include "server/text/tokenizer/pre_tokenizers.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "server/text/tokenizer/pattern.h"

namespace inferry {
namespace {

// White space is spelled out, since PCRE2's also has U+180E.
constexpr char kGpt2Words[] =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\t-\r\x85\p{Z}\p{L}\p{N}]+)"
    R"(|[\t-\r\x85\p{Z}]+(?![^\t-\r\x85\p{Z}])|[\t-\r\x85\p{Z}]+)";

// What becomes of the matches of a split.
enum class Behavior { kRemoved, kIsolated, kMergedWithPrevious, kMergedWithNext, kContiguous };

absl::StatusOr<Behavior> BehaviorOf(const nlohmann::json& config) {
  constexpr std::array kNames = {"Removed", "Isolated", "MergedWithPrevious", "MergedWithNext",
                                 "Contiguous"};
  const auto name = MemberOr<std::string>(config, "behavior", "Isolated");
  const auto* const found = std::ranges::find(kNames, name);
  if (found == kNames.end()) return UnknownPart("behavior", name);
  return static_cast<Behavior>(found - kNames.begin());
}

absl::StatusOr<char32_t> CharacterIn(const nlohmann::json& config, const char* key) {
  const std::u32string chars = ToUtf32(config.at(key).get<std::string>());
  if (chars.size() != 1) return InvalidArgument(key, " must be one character");
  return chars[0];
}

bool IsPunctuation(char32_t code) {
  return code < 0x80 ? absl::ascii_ispunct(code) : CategoryOf(code)[0] == 'P';
}

void SplitAt(const TextPattern& pattern, Behavior behavior, bool inverts, const AlignedText& text,
             WordSink sink) {
  const std::vector<TextRange> matches = pattern(text.chars);
  if (matches.empty() && !inverts) return sink(text);
  TextRange word;
  bool was_match = false;
  const auto flush = [&] {
    if (word.begin < word.end && !(was_match && behavior == Behavior::kRemoved))
      sink(text.Slice(word.begin, word.end));
    word.begin = word.end;
  };
  const auto extend = [&](uint32_t end, bool is_match) {
    if (end == word.end) return;
    const bool joins = behavior == Behavior::kContiguous ? is_match == was_match
                       : behavior == Behavior::kMergedWithPrevious
                           ? is_match && !was_match
                           : behavior == Behavior::kMergedWithNext && was_match && !is_match;
    if (!joins) flush();
    word.end = end;
    was_match = is_match;
  };
  for (const auto [begin, end] : matches) {
    extend(begin, inverts);
    extend(end, !inverts);
  }
  extend(text.size(), inverts);
  flush();
}

void MarkSpaces(char32_t mark, const std::string& scheme, AlignedText text, WordSink sink) {
  std::ranges::replace(text.chars, U' ', mark);
  const bool prepends = scheme == "always" || (scheme == "first" && text.origins[0].begin == 0);
  sink(prepends && text.chars[0] != mark ? WithPrefix({&mark, 1}, text) : text);
}

}  // namespace

absl::Status ReadPreTokenizers(const nlohmann::json& config, std::vector<PreTokenizer>& steps) {
  if (config.is_null()) return absl::OkStatus();
  const std::string type = config.at("type");
  const auto split = [&](const TextPattern& pattern, Behavior behavior, bool inverts = false) {
    steps.emplace_back(std::bind_front(SplitAt, pattern, behavior, inverts));
  };
  if (type == "Sequence") {
    for (const nlohmann::json& inner : config.at("pretokenizers"))
      RETURN_IF_ERROR(ReadPreTokenizers(inner, steps));
  } else if (type == "BertPreTokenizer" || type == "WhitespaceSplit") {
    split(CharacterPattern(IsWhiteSpace), Behavior::kRemoved);
    if (type == "BertPreTokenizer") split(CharacterPattern(IsPunctuation), Behavior::kIsolated);
  } else if (type == "Whitespace") {
    split(CharacterPattern(IsWhiteSpace), Behavior::kRemoved);
    split(CharacterPattern(IsWordCharacter), Behavior::kContiguous);
  } else if (type == "Punctuation") {
    ASSIGN_OR_RETURN(const Behavior behavior, BehaviorOf(config));
    split(CharacterPattern(IsPunctuation), behavior);
  } else if (type == "Digits") {
    split(CharacterPattern([](char32_t code) { return CategoryOf(code)[0] == 'N'; }),
          config.at("individual_digits") ? Behavior::kIsolated : Behavior::kContiguous);
  } else if (type == "CharDelimiterSplit") {
    ASSIGN_OR_RETURN(const char32_t delimiter, CharacterIn(config, "delimiter"));
    split(CharacterPattern(std::bind_front(std::equal_to(), delimiter)), Behavior::kRemoved);
  } else if (type == "Split") {
    ASSIGN_OR_RETURN(const TextPattern pattern, ReadPattern(config.at("pattern")));
    ASSIGN_OR_RETURN(const Behavior behavior, BehaviorOf(config));
    split(pattern, behavior, MemberOr(config, "invert", false));
  } else if (type == "Metaspace") {
    ASSIGN_OR_RETURN(const char32_t mark, CharacterIn(config, "replacement"));
    const auto scheme = MemberOr<std::string>(
        config, "prepend_scheme", MemberOr(config, "add_prefix_space", true) ? "always" : "never");
    steps.emplace_back(std::bind_front(MarkSpaces, mark, scheme));
    if (MemberOr(config, "split", true))
      split(CharacterPattern(std::bind_front(std::equal_to(), mark)), Behavior::kMergedWithNext);
  } else if (type == "ByteLevel") {
    if (config.at("add_prefix_space"))
      steps.emplace_back(std::bind_front(MarkSpaces, U' ', "always"));
    ASSIGN_OR_RETURN(const TextPattern words, RegexPattern(kGpt2Words));
    if (MemberOr(config, "use_regex", true)) split(words, Behavior::kIsolated);
    steps.emplace_back([](const AlignedText& text, WordSink sink) { sink(ToByteLevel(text)); });
  } else {
    return UnknownPart("pre-tokenizer", type);
  }
  return absl::OkStatus();
}

}  // namespace inferry
