#include "server/vision/codecs/orientation.h"

#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace inferry {
namespace {

constexpr uint32_t kOrientationTag = 0x112;
constexpr uint32_t kLongType = 4;
constexpr uint64_t kEntryBytes = 12;

// By the tag's value, from 1.
constexpr Orientation kOrientations[] = {
    {false, false, false}, {true, false, false}, {true, true, false}, {false, true, false},
    {false, false, true},  {false, true, true},  {true, true, true},  {true, false, true}};

}  // namespace

Orientation Orientation::FromExif(absl::string_view exif) {
  absl::ConsumePrefix(&exif, {"Exif\0\0", 6});  // Some PNG writers copy this JPEG prefix.
  const bool is_big_endian = absl::StartsWith(exif, "MM");
  if (!is_big_endian && !absl::StartsWith(exif, "II")) return {};
  const auto number = [&](uint64_t at, uint64_t bytes) {
    uint32_t value = 0;
    for (uint64_t i = 0; i < bytes && at + bytes <= exif.size(); ++i)
      value = value << 8 | static_cast<uint8_t>(exif[at + (is_big_endian ? i : bytes - 1 - i)]);
    return value;
  };
  const uint64_t directory = number(4, 4);
  for (uint32_t i = 0; i < number(directory, 2); ++i) {
    const uint64_t entry = directory + 2 + i * kEntryBytes;
    if (number(entry, 2) != kOrientationTag) continue;
    const uint32_t value = number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
    return value >= 1 && value <= std::size(kOrientations) ? kOrientations[value - 1]
                                                           : Orientation{};
  }
  return {};
}

Image Orientation::Show(Image stored) const {
  if (!mirrors_x && !mirrors_y && !swaps_axes) return stored;
  const auto [width, height] = stored.size();
  Image shown(Turned(stored.size()));
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      std::memcpy(swaps_axes ? shown.at(y, x) : shown.at(x, y),
                  stored.at(mirrors_x ? width - 1 - x : x, mirrors_y ? height - 1 - y : y),
                  kPixelBytes);
    }
  }
  return shown;
}

}  // namespace inferry
