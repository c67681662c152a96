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

  // Whether the bytes start as one of these formats does.
  static bool Recognizes(absl::string_view bytes);
  // `bytes` must outlive the result. RESOURCE_EXHAUSTED if the photo is over the limit.
  static absl::StatusOr<std::unique_ptr<ImageFile>> Open(absl::string_view bytes,
                                                         double max_megapixels);

  virtual ~ImageFile() = default;

  // As a viewer shows it, like all that follows.
  Size size() const { return orientation_.Turned(stored_size_); }

  // The middle of the photo, at the size `target`. `kept` is the share of each axis, up to 1, that
  // the middle has. Call it once.
  absl::StatusOr<Image> Read(Size target, double kept_x = 1, double kept_y = 1);

 protected:
  // Read's arguments, for the pixels as they are stored.
  struct Wanted {
    // Of a picture that the decoder has made `reduction` times smaller.
    Box Window(Size stored, int reduction = 1) const;

    Size size;
    double kept_x;
    double kept_y;
  };

  // Sets the size and the orientation. Sides may be anything, as Open checks them.
  virtual absl::Status ReadHeader() = 0;
  virtual absl::StatusOr<Image> ReadPixels(const Wanted& wanted) = 0;

  // Blends a row whose spare bytes are alpha with white.
  void LayOnWhite(uint8_t* row, int width);

  Size stored_size_;
  Orientation orientation_;

 private:
  // Of the pixels that have been laid on white.
  bool has_clear_ = false;
  bool has_dark_ = false;
};

// The formats, for Open.
std::unique_ptr<ImageFile> MakeJpegFile(absl::string_view bytes);
std::unique_ptr<ImageFile> MakePngFile(absl::string_view bytes);
std::unique_ptr<ImageFile> MakeBmpFile(absl::string_view bytes);

}  // namespace inferry

#endif  // INFERRY_SERVER_VISION_CODECS_IMAGE_FILE_H_
