#ifndef INFERRY_ENGINE_KERNELS_KERNEL_H_
#define INFERRY_ENGINE_KERNELS_KERNEL_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <variant>
#include <vector>

#include "absl/types/span.h"
#include "engine/device/device_info.h"
#include "engine/graph/graph.h"
#include "engine/memory/constant_pool.h"
#include "engine/memory/memory_plan.h"
#include "engine/ops/scalar_function.h"
#include "engine/ops/window.h"

namespace inferry {

struct TensorArgument {
  ValueId value;
};

// An offset in the scratch memory through which a GPU step passes values to the node's next step.
struct ScratchArgument {
  size_t offset = 0;
  bool is_tensor = false;  // It stands in for a TensorArgument.
};

// One size or stride for each axis, batch included.
using AxisList = std::array<int32_t, 8>;

// A table of any length, which therefore comes last.
using Words = std::vector<int32_t>;

// In a kernel's Arguments, the first three are a TensorRef, an integer is an int, and a list is
// Axes.
using Argument =
    std::variant<TensorArgument, PooledConstant, ScratchArgument, int64_t, float, AxisList, Words>;

struct RowRange {
  int64_t first;
  int64_t end;
};

// Maps a step's output rows to the rows that it needs of its first input. May exceed the bounds.
using Reach = std::function<RowRange(RowRange)>;

Reach ReachOf(const Window& window, const Shape& input);
inline RowRange AllRows(RowRange /*rows*/) { return {0, kMaxElements}; }

// Parallel work: a kernel computes any range of the units, in any order. In the GPU backend a unit
// is a work-item.
struct Step {
  int variant;
  int64_t units;
  int64_t unit_cost;  // Roughly, in vector operations.
  std::vector<Argument> arguments;
  int64_t grain = 1;         // The preferred multiple for ranges.
  size_t scratch_bytes = 0;  // Per core if steps are chained; in total for a GPU step.
  int64_t rounds = 1;        // A GPU step runs this many times in sequence.

  // Set if the units cover an output [1,H,W,C] row by row, equally many per row. Only such steps
  // can run in row tiles. Without a reach, a row needs the same row of each input that has H rows.
  bool goes_by_rows = false;
  Reach reach;

  std::vector<Step> members;  // The steps of a fused group.
};

// One node, compiled for one device.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // The steps that compute `node` for a batch. Its operator is bound, and its output not empty.
  virtual std::vector<Step> Plan(const Node& node, const MemoryPlan& plan) const = 0;

  // Whether the kernel has its own packed copy of this constant input.
  virtual bool HasPacked(size_t /*input*/) const { return false; }
};

// Wraps a Plan function as a kernel.
std::unique_ptr<Kernel> MakeKernel(
    std::function<std::vector<Step>(const Node&, const MemoryPlan&)> plan);

// What the CPU backend needs to know of a device.
struct CpuTarget {
  explicit CpuTarget(const DeviceInfo& info);

  int64_t lanes;      // Floats in a vector.
  int64_t registers;  // Vector registers.
  int64_t cores;
  // Work-groups are threads over coherent memory, so they can wait for one another.
  bool chains_steps;
  // PoCL on AArch64, with 32 vectors of 4. The NEON code also runs on any CPU, for the tests.
  bool is_neon;
  // Whether to use four-byte dot products, and whether they are one instruction here (VNNI or
  // `sdot`). Only tests have the first without the second.
  bool has_byte_products;
  bool has_byte_instruction;
  bool has_separate_adders;  // Additions take nothing from the rate of multiply-adds.
  int64_t cache_bytes;       // Per core.
};

// What the GPU backend needs to know of a device, and what was chosen for it.
struct GpuTarget {
  static constexpr int64_t kLanes = 4;

  int64_t cores;  // Compute units.
  int64_t group_size;
  uint64_t local_memory_bytes;
  bool uses_images;
  bool has_int64;
  bool has_half_arithmetic;
  bool stores_fp16 = false;
  uint32_t vendor_id = 0;
  int compute_capability = 0;
  int smallest_sub_group = 0;

  // PTX has them from Ampere on, with the asynchronous copies that feed them.
  bool has_tensor_cores() const { return compute_capability >= 80; }
  // Only on the data-centre chips are three TF32 products faster than one in FP32.
  bool has_fast_tf32() const {
    return compute_capability == 80 || compute_capability == 90 || compute_capability / 10 == 10;
  }
};

// The number of four-channel vectors for `channels`.
inline int64_t Slices(int64_t channels) { return CeilDiv(channels, GpuTarget::kLanes); }

// The pixels of a tensor with its channels last, or kDynamic.
inline int64_t PixelsOf(const Shape& shape) {
  return ElementCount(absl::MakeConstSpan(shape).first(shape.size() - 1));
}

// The plan of a graph that has only these of a plan's values, in this order.
MemoryPlan PlanOfValues(const MemoryPlan& plan, absl::Span<const ValueId> ids);

// The distance in elements from one item of a value to the next: 0 for a constant.
int64_t ItemStride(const MemoryPlan& plan, ValueId value);

// Appends the fields of a kernel's Geometry.
void AppendGeometry(const Window& window, const Shape& input, const Shape& output, Step& step);

// Left-pads `values` with `filler`.
AxisList PadLeft(absl::Span<const int64_t> values, int32_t filler);

// The node's inputs, then its outputs.
std::vector<Argument> Tensors(const Node& node);

// A quantized output's bounds under a clamp, in levels from its zero point.
Clamp LevelsFromZero(Clamp clamp, const ElementType& output);

// A factor as the kernels' Rescale takes it.
struct FixedPoint {
  explicit FixedPoint(double factor);

  int32_t multiplier = 0;  // In units of 2^-31.
  int32_t shifts = 0;      // To the right in the low byte, and to the left in the next.
};

// Axes along which several tensors are iterated together, each with its own strides. Axes that are
// contiguous in all of them are merged, for the longest runs.
class StridedAxes {
 public:
  explicit StridedAxes(size_t tensors) : strides_(tensors) {}

  void Append(int64_t size, const Shape& strides);

  int64_t count() const { return ElementCount(sizes_); }
  int64_t last_size() const { return sizes_.empty() ? 1 : sizes_.back(); }

  // Removes the last axis and returns its size if all strides along it are 1. Else returns 1.
  int64_t TakeContiguousRun();

  // Appends the sizes and then each tensor's strides, as Axes.
  void AppendTo(Step& step) const;

 private:
  Shape sizes_;
  std::vector<Shape> strides_;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_KERNEL_H_
