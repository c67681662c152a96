#ifndef INFERRY_SERVER_VISION_POSTPROCESS_RECTANGLE_H_
#define INFERRY_SERVER_VISION_POSTPROCESS_RECTANGLE_H_

#include <array>
#include <vector>

#include "server/vision/preprocess/image_transform.h"

namespace inferry {

// A rotated rectangle.
struct Rectangle {
  // The minimum-area rectangle around `points`, which must not be empty.
  static Rectangle Around(std::vector<Point> points);

  // Clockwise from the top left, in image coordinates.
  std::array<Point, 4> Corners() const;
  bool Contains(Point point) const;

  Point centre;
  Point direction = {1, 0};  // Unit vector along the width, within 45 degrees of the x axis.
  double width = 0;
  double height = 0;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_VISION_POSTPROCESS_RECTANGLE_H_
