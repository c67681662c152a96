#ifndef INFERRY_SERVER_VISION_PREPROCESS_IMAGE_INPUT_H_
#define INFERRY_SERVER_VISION_PREPROCESS_IMAGE_INPUT_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "engine/tensor/tensor.h"
#include "server/vision/codecs/image_file.h"
#include "server/vision/preprocess/image_transform.h"

namespace inferry {

enum class Fit { kStretch, kLetterbox, kLetterboxCorner, kCrop, kKeep };

// How an image becomes a model's input tensor.
struct ImageInput {
  ImageTransform Frame(Size photo) const;
  absl::StatusOr<Tensor> Read(ImageFile& file, const ImageTransform& transform) const;
  // The memory for the resized image, a turned copy of it, and the tensor.
  int64_t BytesToRead(const ImageTransform& transform) const {
    return transform.input.pixels() *
           static_cast<int64_t>(2 * kPixelBytes + channels() * SizeOf(levels.dtype()));
  }
  // The input for an image of one grey level.
  absl::StatusOr<Tensor> Uniform(Size photo, uint8_t level) const;

  int channels() const { return static_cast<int>(levels.shape()[0]); }

  // Lookup table, [channels, 256]: the model's input value for each pixel level.
  Tensor levels;
  bool is_bgr = false;
  bool is_channels_first = false;
  bool has_batch_axis = true;
  Size size;  // 0 for a side that follows the image.
  Fit fit = Fit::kStretch;
  uint8_t pad_value = 0;
  int max_side = 0;
  int size_multiple = 1;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_VISION_PREPROCESS_IMAGE_INPUT_H_
