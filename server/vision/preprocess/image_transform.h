#ifndef INFERRY_SERVER_VISION_PREPROCESS_IMAGE_TRANSFORM_H_
#define INFERRY_SERVER_VISION_PREPROCESS_IMAGE_TRANSFORM_H_

#include <algorithm>

#include "server/vision/codecs/image.h"

namespace inferry {

struct Point {
  double x = 0;
  double y = 0;
};

// Where an image lies in a model's input, after resizing and padding or cropping.
struct ImageTransform {
  // Maps input pixels to image pixels, clamped to the image's edges.
  Point ToImage(Point point) const {
    return {std::clamp((point.x - place.left) / place.width(), 0.0, 1.0) * photo.width,
            std::clamp((point.y - place.top) / place.height(), 0.0, 1.0) * photo.height};
  }
  Box ToImage(const Box& box) const {
    const Point first = ToImage(Point{box.left, box.top});
    const Point last = ToImage(Point{box.right, box.bottom});
    return {first.x, first.y, last.x, last.y};
  }

  Size photo;
  Size input;
  Box place;  // The whole image in input pixels. With a crop, it extends beyond the input.
};

}  // namespace inferry

#endif  // INFERRY_SERVER_VISION_PREPROCESS_IMAGE_TRANSFORM_H_
