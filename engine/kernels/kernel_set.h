#ifndef INFERRY_ENGINE_KERNELS_KERNEL_SET_H_
#define INFERRY_ENGINE_KERNELS_KERNEL_SET_H_

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/kernels/kernel.h"
#include "engine/kernels/program_builder.h"
#include "engine/kernels/tuning.h"
#include "engine/opencl/device.h"

namespace inferry {

// A graph's kernels for one device. Making it builds no program and packs no weight.
struct KernelSet {
  // Fails with FAILED_PRECONDITION if the tuning has dropped all of a node's candidates.
  static absl::StatusOr<KernelSet> Create(const Device& device, const Graph& graph,
                                          const KernelOptions& options, const Tuning& tuning);

  ProgramBuilder program;
  // These three are by node.
  std::vector<std::unique_ptr<Kernel>> kernels;  // Null for those without a kernel.
  std::vector<int> candidates;                   // The number of tuning candidates.
  std::vector<std::set<int>> variants;
  std::map<ValueId, PooledConstant> constants;  // Those that kernels read unpacked.
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_KERNEL_SET_H_
