#ifndef INFERRY_SERVER_VISION_POSTPROCESS_RECTANGLE_H_
#define INFERRY_SERVER_VISION_POSTPROCESS_RECTANGLE_H_

#include <array>
#include <vector>

#include "server/vision/preprocess/image_transform.h"

namespace inferry {

// One that may be turned.
struct Rectangle {
  // The one of least area. There must be a point.
  static Rectangle Around(std::vector<Point> points);

  // Clockwise from the top left, as a picture shows them.
  std::array<Point, 4> Corners() const;
  bool Contains(Point point) const;

  Point centre;
  Point direction = {1, 0};  // Of its width: of length 1, and within 45 degrees of the x axis.
  double width = 0;
  double height = 0;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_VISION_POSTPROCESS_RECTANGLE_H_
