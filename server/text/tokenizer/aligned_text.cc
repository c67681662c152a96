#include "server/text/tokenizer/aligned_text.h"

#include <array>

#include "utf8proc.h"

namespace inferry {

AlignedText AlignedText::FromUtf8(absl::string_view bytes) {
  AlignedText text;
  text.chars.reserve(bytes.size());
  text.origins.reserve(bytes.size());
  for (uint32_t at = 0; at < bytes.size();) {
    utf8proc_int32_t code = 0;
    const auto length = utf8proc_iterate(reinterpret_cast<const uint8_t*>(&bytes[at]),
                                         std::ssize(bytes) - at, &code);
    const uint32_t end = at + (length > 0 ? length : 1);
    text.Append(length > 0 ? code : 0xfffd, {at, end});
    at = end;
  }
  return text;
}

std::u32string ToUtf32(absl::string_view bytes) { return AlignedText::FromUtf8(bytes).chars; }

std::string ToUtf8(std::u32string_view chars) {
  std::string bytes;
  for (const char32_t code : chars) {
    std::array<uint8_t, 4> unit{};
    bytes.append(unit.begin(),
                 unit.begin() + utf8proc_encode_char(static_cast<int32_t>(code), unit.data()));
  }
  return bytes;
}

bool IsWhiteSpace(char32_t code) {
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
  return code == 0x85 || CategoryOf(code)[0] == 'Z';
}

absl::string_view CategoryOf(char32_t code) {
  return {utf8proc_category_string(static_cast<int32_t>(code)), 2};
}

bool IsWordCharacter(char32_t code) {
  const absl::string_view category = CategoryOf(code);
  return category[0] == 'L' || category[0] == 'M' || category == "Nd" || category == "Nl" ||
         category == "Pc" || code == 0x200c || code == 0x200d;
}

size_t GraphemeEnd(std::u32string_view chars, size_t begin) {
  utf8proc_int32_t state = 0;
  size_t end = begin + 1;
  while (end < chars.size() &&
         !utf8proc_grapheme_break_stateful(static_cast<int32_t>(chars[end - 1]),
                                           static_cast<int32_t>(chars[end]), &state))
    ++end;
  return end;
}

AlignedText WithPrefix(std::u32string_view prefix, AlignedText text) {
  if (text.chars.empty()) return text;
  text.chars.insert(0, prefix);
  text.origins.insert(text.origins.begin(), prefix.size(), TextRange(text.origins[0]));
  return text;
}

AlignedText ToByteLevel(const AlignedText& text) {
  static constexpr auto kCodes = [] {
    std::array<char32_t, 256> codes{};
    char32_t next = 256;
    for (char32_t byte = 0; byte < 256; ++byte)
      codes[byte] = (byte > 32 && byte < 127) || (byte > 160 && byte != 173) ? byte : next++;
    return codes;
  }();
  AlignedText result;
  for (size_t i = 0; i < text.size(); ++i) {
    for (const char byte : ToUtf8({&text.chars[i], 1}))
      result.Append(kCodes[static_cast<uint8_t>(byte)], text.origins[i]);
  }
  return result;
}

}  // namespace inferry
