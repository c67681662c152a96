#include "server/vision/postprocess/rectangle.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace inferry {
namespace {

// Into rotates a point into the axes of a rectangle with this direction. OutOf rotates it back.
Point Into(Point point, Point direction) {
  return {point.x * direction.x + point.y * direction.y,
          point.y * direction.x - point.x * direction.y};
}
Point OutOf(Point point, Point direction) { return Into(point, {direction.x, -direction.y}); }

Point Minus(Point a, Point b) { return {a.x - b.x, a.y - b.y}; }

// Andrew's monotone chain. The first point is also the last.
std::vector<Point> ConvexHull(std::vector<Point> points) {
  std::ranges::sort(points, {}, [](Point point) { return std::pair(point.x, point.y); });
  std::vector<Point> hull;
  for (int side = 0; side < 2; ++side) {
    const size_t start = hull.size();
    for (const Point point : points) {
      while (hull.size() >= start + 2 &&
             Into(Minus(point, hull.back()), Minus(hull.back(), hull[hull.size() - 2])).y <= 0)
        hull.pop_back();
      hull.push_back(point);
    }
    std::ranges::reverse(points);
  }
  return hull;
}

}  // namespace

// The minimum-area rectangle has a side along an edge of the convex hull.
Rectangle Rectangle::Around(std::vector<Point> points) {
  const std::vector<Point> hull = ConvexHull(std::move(points));
  Rectangle best = {hull[0]};
  double least = HUGE_VAL;
  for (size_t i = 1; i < hull.size(); ++i) {
    Point side = Minus(hull[i], hull[i - 1]);
    if (std::abs(side.y) > std::abs(side.x)) side = {side.y, -side.x};
    if (side.x == 0) continue;
    const double length = std::copysign(std::hypot(side.x, side.y), side.x);
    const Point direction = {side.x / length, side.y / length};
    Box span = {HUGE_VAL, HUGE_VAL, -HUGE_VAL, -HUGE_VAL};
    for (const Point point : hull) {
      const auto [x, y] = Into(point, direction);
      span = {std::min(span.left, x), std::min(span.top, y), std::max(span.right, x),
              std::max(span.bottom, y)};
    }
    if (span.width() * span.height() >= least) continue;
    least = span.width() * span.height();
    best = {OutOf({(span.left + span.right) / 2, (span.top + span.bottom) / 2}, direction),
            direction, span.width(), span.height()};
  }
  return best;
}

std::array<Point, 4> Rectangle::Corners() const {
  const auto corner = [&](double x, double y) {
    const Point offset = OutOf({x * width / 2, y * height / 2}, direction);
    return Point{centre.x + offset.x, centre.y + offset.y};
  };
  return {corner(-1, -1), corner(1, -1), corner(1, 1), corner(-1, 1)};
}

bool Rectangle::Contains(Point point) const {
  constexpr double kRounding = 1e-6;
  const auto [x, y] = Into(Minus(point, centre), direction);
  return std::abs(x) <= width / 2 + kRounding && std::abs(y) <= height / 2 + kRounding;
}

}  // namespace inferry
