#ifndef INFERRY_ENGINE_TENSOR_SUPPRESSION_H_
#define INFERRY_ENGINE_TENSOR_SUPPRESSION_H_

#include <algorithm>
#include <cstdint>
#include <vector>

namespace inferry {

// Greedy non-maximum suppression. Offer the boxes from the best to the worst. `Box` has the members
// left, top, right and bottom, and their type is the one that the arithmetic is done in.
template <typename Box>
class Suppression {
 public:
  using Number = decltype(Box::left);

  explicit Suppression(Number iou_threshold) : iou_threshold_(iou_threshold) {}

  // Keeps the box and returns true, unless it overlaps a kept box of its class by more than the
  // threshold.
  bool Keep(const Box& box, int64_t class_number = 0) {
    if (std::ranges::any_of(kept_, [&](const Kept& better) {
          return better.class_number == class_number &&
                 IntersectionOverUnion(box, better.box) > iou_threshold_;
        }))
      return false;
    kept_.push_back({box, class_number});
    return true;
  }

 private:
  struct Kept {
    Box box;
    int64_t class_number;
  };

  static Number Area(const Box& box) { return (box.bottom - box.top) * (box.right - box.left); }

  static Number IntersectionOverUnion(const Box& a, const Box& b) {
    const Number height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
    const Number width = std::min(a.right, b.right) - std::max(a.left, b.left);
    if (height <= 0 || width <= 0) return 0;
    return height * width / (Area(a) + Area(b) - height * width);
  }

  Number iou_threshold_;
  std::vector<Kept> kept_;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_TENSOR_SUPPRESSION_H_
