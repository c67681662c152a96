#ifndef INFERRY_SERVER_TEXT_TOKENIZER_ALIGNED_TEXT_H_
#define INFERRY_SERVER_TEXT_TOKENIZER_ALIGNED_TEXT_H_

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/string_view.h"

namespace inferry {

// A range of bytes in the caller's text, or of characters in an AlignedText.
struct TextRange {
  uint32_t begin = 0;
  uint32_t end = 0;
};

// Characters that each know which bytes of the original text they came from.
struct AlignedText {
  static constexpr size_t kLongest = 16 << 20;

  // A byte that is not UTF-8 becomes U+FFFD.
  static AlignedText FromUtf8(absl::string_view bytes);

  size_t size() const { return chars.size(); }
  // Throws std::length_error past kLongest, which a chain of replacements could reach.
  void Append(char32_t code, TextRange origin) {
    if (size() >= kLongest) throw std::length_error("the text grows too long as it is normalized");
    chars.push_back(code);
    origins.push_back(origin);
  }
  void Append(std::u32string_view codes, TextRange origin) {
    for (const char32_t code : codes) Append(code, origin);
  }
  AlignedText Slice(size_t begin, size_t end) const {
    return {chars.substr(begin, end - begin), {origins.begin() + begin, origins.begin() + end}};
  }
  // The range must not be empty.
  TextRange OriginOf(size_t begin, size_t end) const {
    return {origins[begin].begin, origins[end - 1].end};
  }

  std::u32string chars;
  std::vector<TextRange> origins;
};

std::u32string ToUtf32(absl::string_view bytes);
std::string ToUtf8(std::u32string_view chars);

// Unicode's White_Space.
bool IsWhiteSpace(char32_t code);
// The two letters of a general category, such as "Mn".
absl::string_view CategoryOf(char32_t code);
// As `\w` in a regular expression.
bool IsWordCharacter(char32_t code);
// The end of the grapheme cluster that starts at `begin`.
size_t GraphemeEnd(std::u32string_view chars, size_t begin);
// An empty text stays empty.
AlignedText WithPrefix(std::u32string_view prefix, AlignedText text);
// Replaces each byte of the text's UTF-8 by the printable character that GPT-2 has for it.
AlignedText ToByteLevel(const AlignedText& text);

}  // namespace inferry

#endif  // INFERRY_SERVER_TEXT_TOKENIZER_ALIGNED_TEXT_H_
