#ifndef INFERRY_ENGINE_KERNELS_KERNEL_H_
#define INFERRY_ENGINE_KERNELS_KERNEL_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/types/span.h"
#include "engine/core/device_info.h"
#include "engine/graph/graph.h"
#include "engine/memory/constant_pool.h"
#include "engine/memory/memory_plan.h"
#include "engine/ops/window.h"

namespace inferry {

struct TensorArgument {
  ValueId value;
};

// One size or stride for each axis, batch included.
using AxisList = std::array<int32_t, 8>;

// In a kernel's $Arguments, the first two are a TensorRef, an integer is an int, and a list is
// Axes.
using Argument = std::variant<TensorArgument, PooledConstant, int64_t, float, AxisList>;

// Work that can be shared out: a kernel computes any range of the units, in any order.
struct Step {
  int variant;
  int64_t units;
  int64_t unit_cost;  // Roughly, in vector operations.
  std::vector<Argument> arguments;
};

// One node, compiled for one device.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // The steps that compute `node` for a batch.
  virtual std::vector<Step> Plan(const Node& node, const MemoryPlan& plan) const = 0;

  // Whether the kernel has its own packed copy of this constant input.
  virtual bool HasPacked(size_t /*input*/) const { return false; }
};

// What the wide kernels, whose work-items loop over register tiles, need to know of a device.
struct WideTarget {
  explicit WideTarget(const DeviceInfo& info);

  int64_t lanes;           // Floats in a vector.
  int64_t registers = 32;  // Vector registers.
  int64_t cores;
  // Work-groups are threads over coherent memory, so they can wait for one another.
  bool chains_steps;
};

// The distance in elements from one item of a value to the next: 0 for a constant.
int64_t ItemStride(const MemoryPlan& plan, ValueId value);

// Appends the fields of a kernel's Geometry.
void AppendGeometry(const Window& window, const Shape& input, const Shape& output, Step& step);

// The values at the end of a list that is otherwise `filler`.
AxisList PadLeft(absl::Span<const int64_t> values, int32_t filler);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_KERNEL_H_
