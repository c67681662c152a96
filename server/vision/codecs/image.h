#ifndef INFERRY_SERVER_VISION_CODECS_IMAGE_H_
#define INFERRY_SERVER_VISION_CODECS_IMAGE_H_

#include <cstddef>
#include <cstdint>
#include <vector>

namespace inferry {

// Red, green, blue and a spare byte, so that a pixel fills a four-lane vector.
inline constexpr size_t kPixelBytes = 4;

struct Size {
  int width = 0;
  int height = 0;

  int64_t pixels() const { return int64_t{width} * height; }
  bool operator==(const Size&) const = default;
};

// Pixel (0, 0) spans from 0 to 1 on both axes.
struct Box {
  double left = 0;
  double top = 0;
  double right = 0;
  double bottom = 0;

  double width() const { return right - left; }
  double height() const { return bottom - top; }
};

class Image {
 public:
  explicit Image(Size size) : size_(size), bytes_(size.pixels() * kPixelBytes) {}

  Size size() const { return size_; }
  uint8_t* at(int x, int y) { return &bytes_[Offset(x, y)]; }
  const uint8_t* at(int x, int y) const { return &bytes_[Offset(x, y)]; }

 private:
  size_t Offset(int x, int y) const {
    return (static_cast<size_t>(y) * size_.width + x) * kPixelBytes;
  }

  Size size_;
  std::vector<uint8_t> bytes_;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_VISION_CODECS_IMAGE_H_
