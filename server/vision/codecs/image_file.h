#ifndef INFERRY_SERVER_VISION_CODECS_IMAGE_FILE_H_
#define INFERRY_SERVER_VISION_CODECS_IMAGE_FILE_H_

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/vision/codecs/image.h"
#include "server/vision/codecs/orientation.h"

namespace inferry {

// A JPEG, PNG or BMP file whose header has been read. It is not trusted.
class ImageFile {
 public:
  static constexpr int kLongestSide = 65535;

  // Whether the bytes start with the signature of one of these formats.
  static bool Recognizes(absl::string_view bytes);
  // `bytes` must outlive the result. Returns RESOURCE_EXHAUSTED if the image is over the limit.
  static absl::StatusOr<std::unique_ptr<ImageFile>> Open(absl::string_view bytes,
                                                         double max_megapixels);

  virtual ~ImageFile() = default;

  // The size after EXIF orientation. Read uses the same axes.
  Size size() const { return orientation_.Turned(stored_size_); }

  // What Read needs beside its result and a few rows. Most files are decoded row by row.
  virtual int64_t WorkingBytes() const { return 0; }

  // Decodes a centre crop, resized to `target`. `kept_x` and `kept_y` are the fractions of each
  // axis that the crop keeps, up to 1. Call it once.
  absl::StatusOr<Image> Read(Size target, double kept_x = 1, double kept_y = 1);

 protected:
  // Read's arguments, in the stored orientation.
  struct Wanted {
    // The crop, in an image that the codec has scaled down by `reduction`.
    Box Window(Size stored, int reduction = 1) const;

    Size size;
    double kept_x;
    double kept_y;
  };

  // Sets the size and the orientation. It need not validate the size, as Open does that.
  virtual absl::Status ReadHeader() = 0;
  virtual absl::StatusOr<Image> ReadPixels(const Wanted& wanted) = 0;

  // Composites a row onto white, taking the spare bytes as alpha.
  void BlendOnWhite(uint8_t* row, int width);

  Size stored_size_;
  Orientation orientation_;

 private:
  // Whether BlendOnWhite has seen a transparent pixel, and a visible one that is not near white.
  bool has_clear_ = false;
  bool has_dark_ = false;
};

// The formats, for Open.
std::unique_ptr<ImageFile> MakeJpegFile(absl::string_view bytes);
std::unique_ptr<ImageFile> MakePngFile(absl::string_view bytes);
std::unique_ptr<ImageFile> MakeBmpFile(absl::string_view bytes);

}  // namespace inferry

#endif  // INFERRY_SERVER_VISION_CODECS_IMAGE_FILE_H_
