#include "server/text/tokenizer/character_map.h"

#include <cstring>

#include "absl/strings/escaping.h"
#include "engine/base/status_macros.h"

namespace inferry {

absl::StatusOr<CharacterMap> CharacterMap::Parse(absl::string_view base64) {
  CharacterMap map;
  if (base64.empty()) return map;
  std::string bytes;
  uint32_t size = 0;
  if (absl::Base64Unescape(base64, &bytes) && bytes.size() >= sizeof(size))
    std::memcpy(&size, bytes.data(), sizeof(size));
  if (size < sizeof(uint32_t) || size > bytes.size() - sizeof(size))
    return InvalidArgument("precompiled_charsmap is damaged");
  map.units_.resize(size / sizeof(uint32_t));
  std::memcpy(map.units_.data(), &bytes[sizeof(size)], map.units_.size() * sizeof(uint32_t));
  map.replacements_ = bytes.substr(sizeof(size) + size);
  return map;
}

// As in Hugging Face's library, a short grapheme is replaced whole, whatever part of it matched.
AlignedText CharacterMap::Apply(const AlignedText& text) const {
  constexpr size_t kLongestWhole = 5;
  AlignedText result;
  const auto replace = [&](size_t begin, size_t end) {
    const std::string bytes = ToUtf8({&text.chars[begin], end - begin});
    const auto found = bytes.size() <= kLongestWhole ? Find(bytes) : std::nullopt;
    if (found) result.Append(ToUtf32(*found), text.OriginOf(begin, end));
    return found.has_value();
  };
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    end = GraphemeEnd(text.chars, begin);
    if (end - begin > 1 && replace(begin, end)) continue;
    for (size_t i = begin; i < end; ++i) {
      if (!replace(i, i + 1)) result.Append(text.chars[i], text.origins[i]);
    }
  }
  return result;
}

std::optional<absl::string_view> CharacterMap::Find(absl::string_view bytes) const {
  const auto unit_at = [&](uint32_t index) { return index < units_.size() ? units_[index] : 0; };
  const auto offset = [](uint32_t unit) { return (unit >> 10) << ((unit & 0x200) >> 6); };
  uint32_t node = offset(unit_at(0));
  for (const uint8_t byte : bytes) {
    const uint32_t unit = unit_at(node ^= byte);
    if (byte == 0 || (unit & 0x800000ff) != byte) break;
    node ^= offset(unit);
    const uint32_t start = unit_at(node) & 0x7fffffff;
    if ((unit & 0x100) != 0 && start < replacements_.size()) return replacements_.c_str() + start;
  }
  return std::nullopt;
}

}  // namespace inferry
