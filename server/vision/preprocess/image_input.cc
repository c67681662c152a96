#include "server/vision/preprocess/image_input.h"

#include <algorithm>
#include <cmath>

#include "engine/base/status_macros.h"

namespace inferry {
namespace {

constexpr size_t kLevels = 256;

// Dynamic dimensions follow the image's aspect ratio.
Size KeptSize(const ImageInput& input, Size photo) {
  const auto [width, height] = input.size;
  const double scale =
      width > 0 ? static_cast<double>(width) / photo.width
      : height > 0
          ? static_cast<double>(height) / photo.height
          : std::min(input.max_side / static_cast<double>(std::max(photo.width, photo.height)),
                     1.0);
  const auto side = [&](int fixed, int given) {
    if (fixed > 0) return fixed;
    const double steps = std::min<double>(given * scale, input.max_side) / input.size_multiple;
    return std::max(static_cast<int>(std::lround(steps)), 1) * input.size_multiple;
  };
  return {side(width, photo.width), side(height, photo.height)};
}

// Writes the image at (left, top) of the tensor, and pads the rest.
template <typename Element>
void Store(const ImageInput& input, const Image& image, int left, int top, Size size,
           Tensor& tensor) {
  const size_t channels = input.channels();
  const size_t step = input.is_channels_first ? 1 : channels;
  for (size_t channel = 0; channel < channels; ++channel) {
    const Element* levels = &input.levels.values<Element>()[channel * kLevels];
    Element* plane =
        &tensor.mutable_values<Element>()[input.is_channels_first ? channel * size.pixels()
                                                                  : channel];
    if (image.size() != size) {
      for (int64_t i = 0; i < size.pixels(); ++i) plane[i * step] = levels[input.pad_value];
    }
    const size_t colour = input.is_bgr ? channels - 1 - channel : channel;
    const auto [width, height] = image.size();
    for (int y = 0; y < height; ++y) {
      const uint8_t* in = image.at(0, y) + colour;
      Element* out = plane + (static_cast<size_t>(top + y) * size.width + left) * step;
      for (int x = 0; x < width; ++x) out[x * step] = levels[in[x * kPixelBytes]];
    }
  }
}

absl::StatusOr<Shape> ShapeOf(const ImageInput& input, Size size) {
  Shape shape = input.is_channels_first ? Shape{input.channels(), size.height, size.width}
                                        : Shape{size.height, size.width, input.channels()};
  if (input.has_batch_axis) shape.insert(shape.begin(), 1);
  RETURN_IF_ERROR(CheckShape(shape));
  return shape;
}

Tensor ToTensor(const ImageInput& input, const Image& image, int left, int top, Size size,
                const Shape& shape) {
  Tensor tensor(input.levels.dtype(), shape);
  const size_t bytes = SizeOf(tensor.dtype());
  const auto store = bytes == 1   ? Store<uint8_t>
                     : bytes == 2 ? Store<uint16_t>
                     : bytes == 4 ? Store<uint32_t>
                                  : Store<uint64_t>;
  store(input, image, left, top, size, tensor);
  return tensor;
}

// Writes BT.601 luma to the first byte of each pixel. The weights are in 65,536ths.
void MakeGrey(Image& image) {
  uint8_t* pixel = image.at(0, 0);
  for (int64_t i = 0; i < image.size().pixels(); ++i, pixel += kPixelBytes)
    pixel[0] = (19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + 32768) >> 16;
}

}  // namespace

ImageTransform ImageInput::Frame(Size photo) const {
  const Size input = fit == Fit::kKeep ? KeptSize(*this, photo) : size;
  double width = input.width;
  double height = input.height;
  if (fit == Fit::kKeep || fit == Fit::kStretch) return {photo, input, {0, 0, width, height}};
  const bool is_wider = int64_t{photo.width} * input.height > int64_t{photo.height} * input.width;
  if (is_wider == (fit == Fit::kCrop)) {
    width = height * photo.width / photo.height;
  } else {
    height = width * photo.height / photo.width;
  }
  if (fit == Fit::kCrop)
    return {photo,
            input,
            {(input.width - width) / 2, (input.height - height) / 2, (input.width + width) / 2,
             (input.height + height) / 2}};
  // Round as the originals do: YOLOX for the corner, and Ultralytics for the centre.
  const bool is_centred = fit == Fit::kLetterbox;
  width = std::max(is_centred ? std::nearbyint(width) : std::floor(width), 1.0);
  height = std::max(is_centred ? std::nearbyint(height) : std::floor(height), 1.0);
  const double left = is_centred ? std::floor((input.width - width) / 2) : 0;
  const double top = is_centred ? std::floor((input.height - height) / 2) : 0;
  return {photo, input, {left, top, left + width, top + height}};
}

absl::StatusOr<Tensor> ImageInput::Read(ImageFile& file, const ImageTransform& transform) const {
  const auto [width, height] = transform.input;
  ASSIGN_OR_RETURN(const Shape shape, ShapeOf(*this, transform.input));
  const Box& place = transform.place;
  const bool is_crop = fit == Fit::kCrop;
  ASSIGN_OR_RETURN(
      Image image,
      is_crop ? file.Read(transform.input, width / place.width(), height / place.height())
              : file.Read({static_cast<int>(place.width()), static_cast<int>(place.height())}));
  if (channels() == 1) MakeGrey(image);
  return ToTensor(*this, image, is_crop ? 0 : static_cast<int>(place.left),
                  is_crop ? 0 : static_cast<int>(place.top), transform.input, shape);
}

absl::StatusOr<Tensor> ImageInput::Uniform(Size photo, uint8_t level) const {
  const Size whole = Frame(photo).input;
  ASSIGN_OR_RETURN(const Shape shape, ShapeOf(*this, whole));
  Image image(whole);
  std::fill_n(image.at(0, 0), whole.pixels() * kPixelBytes, level);
  return ToTensor(*this, image, 0, 0, whole, shape);
}

}  // namespace inferry
