#ifndef INFERRY_ENGINE_KERNELS_KERNEL_H_
#define INFERRY_ENGINE_KERNELS_KERNEL_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/graph/graph.h"
#include "engine/memory/memory_plan.h"
#include "engine/opencl/device.h"

namespace inferry {

// A tensor as a kernel argument: what a kernel declares with INPUT or OUTPUT.
struct TensorArgument {
  ValueId value;
};

// Integers reach the kernel as int, and a list of them as int8.
using Argument = std::variant<TensorArgument, cl_mem, int64_t, float, cl_int8>;

struct Launch {
  cl_kernel kernel;
  int64_t work_items;  // In work-groups of one.
  std::vector<Argument> arguments;
};

// One node, compiled for one device.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // The launches that compute `node` for a batch. Builds and allocates nothing on the device.
  virtual std::vector<Launch> Plan(const Node& node, const MemoryPlan& plan) const = 0;

  // Whether the kernel has its own packed copy of this constant input.
  virtual bool HasPacked(size_t /*input*/) const { return false; }
};

// What the wide kernels, whose work-items loop over register tiles, need to know of a device.
struct WideTarget {
  explicit WideTarget(const DeviceInfo& info);

  // How many of `units` each work-item should take when a unit costs about `unit_cost` vector
  // operations: enough work-items to balance the cores, none so small that starting it shows.
  int64_t UnitsPerWorkItem(int64_t units, int64_t unit_cost) const;

  int64_t lanes;      // Floats in a vector.
  int64_t registers;  // Vector registers.
  int64_t cores;
};

using Macros = std::vector<std::pair<std::string, std::string>>;

// Builds `name`.cl, after the macros and common.cl.
absl::StatusOr<cl_kernel> BuildKernel(Device& device, absl::string_view name, const Macros& macros);

// The text of a .cl file in this folder, embedded at build time.
absl::string_view KernelSource(absl::string_view name);

// The distance in elements from one item of a value to the next: 0 for a constant.
int64_t ItemStride(const MemoryPlan& plan, ValueId value);

// At most eight values, at the end of an int8 that is otherwise `filler`.
cl_int8 PadLeft(absl::Span<const int64_t> values, int filler);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_KERNEL_H_
