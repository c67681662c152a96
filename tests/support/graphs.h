#ifndef INFERRY_TESTS_SUPPORT_GRAPHS_H_
#define INFERRY_TESTS_SUPPORT_GRAPHS_H_

#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/graph/graph.h"
#include "engine/opencl/device.h"
#include "engine/ops/conv.h"
#include "engine/ops/resize.h"
#include "engine/session/model.h"
#include "tests/support/status.h"

namespace inferry {

// Floats from -2 to 2, quantized values over their whole range, and small integers.
Tensor RandomTensor(const Shape& shape, std::mt19937& random, const ElementType& type = {});
Tensor FloatTensor(const Shape& shape, const std::vector<float>& values);
std::vector<float> ValuesOf(const Tensor& tensor);

// Passes if the shapes are equal and no element is further off than 1e-5 * (1 + |expected|).
testing::AssertionResult IsClose(const Tensor& actual, const Tensor& expected);

// Builds graphs with seeded weights. Value number n is named "vn".
class GraphBuilder {
 public:
  ValueId Input(const Shape& shape, const ElementType& type = {});
  ValueId Constant(const Shape& shape, const ElementType& type);
  ValueId Constant(const Shape& shape, float scale = 1);

  template <typename Op>
  ValueId Add(const Op& op, const std::vector<ValueId>& inputs,
              absl::Span<const ElementType> types = {}) {
    const ValueId id = Must(graph_.AddNode({std::make_shared<Op>(op), inputs}, types))[0];
    graph_.values[id].name = absl::StrCat("v", id);
    return id;
  }

  ValueId AddConv(ValueId input, int64_t channels, const Window& window = {}, int64_t groups = 1,
                  const Epilogue& epilogue = {});

  Graph Finish(const std::vector<ValueId>& outputs);

  Graph& graph() { return graph_; }
  const Shape& shape(ValueId id) const { return graph_.values[id].shape; }

 private:
  Graph graph_;
  std::mt19937 random_{1};
};

inline Window Square(int64_t size, int64_t stride = 1, Padding padding = Padding::kSame,
                     int64_t dilation = 1) {
  return {{size, stride, dilation}, {size, stride, dilation}, padding};
}

// With pixels' centres at halves.
inline Resize ResizeTo(int64_t height, int64_t width, Resize::Method method) {
  const Resize::Locator locate = [method](int64_t position, int64_t /*size*/,
                                          const Resize::Axis& axis) {
    return (static_cast<float>(position) + 0.5F) / axis.scale -
           (method == Resize::Method::kNearest ? 0 : 0.5F);
  };
  return {1, {{{height}, {width}}}, {method, locate}};
}

inline ElementType Int8(float scale = 0.02) { return {DType::kInt8, {{scale}, {-9}}}; }
inline ElementType Uint8(float scale = 0.03) { return {DType::kUint8, {{scale}, {141}}}; }

// Signed types have a scale for each channel, and unsigned ones a zero point far from the middle.
Graph QuantizedConv(bool is_signed, const Shape& input, int64_t channels, const Window& window,
                    int64_t groups, Clamp clamp = {-2, 6});

inline bool IsSimulated(const DeviceInfo& info) { return info.name.starts_with("Oclgrind"); }

// The machine's CPU device, or else its first.
FoundDevice TestDevice();
std::unique_ptr<Device> OpenTestDevice(const FoundDevice& found = TestDevice(),
                                       TransferMode transfer = TransferMode::kAuto);

}  // namespace inferry

#endif  // INFERRY_TESTS_SUPPORT_GRAPHS_H_
