#ifndef INFERRY_SERVER_VISION_PREPROCESS_IMAGE_INPUT_H_
#define INFERRY_SERVER_VISION_PREPROCESS_IMAGE_INPUT_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "engine/tensor/tensor.h"
#include "server/vision/codecs/image_file.h"
#include "server/vision/preprocess/image_transform.h"

namespace inferry {

enum class Fit { kStretch, kLetterbox, kLetterboxCorner, kCrop, kKeep };

// How a photo becomes a model's input.
struct ImageInput {
  ImageTransform Frame(Size photo) const;
  absl::StatusOr<Tensor> Read(ImageFile& file, const ImageTransform& transform) const;
  // For a picture of one grey.
  absl::StatusOr<Tensor> Uniform(Size photo, uint8_t level) const;

  int channels() const { return static_cast<int>(levels.shape()[0]); }

  // For each of the model's channels, what it gets for the 256 levels of a pixel.
  Tensor levels;
  bool is_bgr = false;
  bool is_channels_first = false;
  bool has_batch_axis = true;
  Size size;  // 0 for a side that follows the photo.
  Fit fit = Fit::kStretch;
  uint8_t pad_value = 0;
  int max_side = 0;
  int size_multiple = 1;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_VISION_PREPROCESS_IMAGE_INPUT_H_
