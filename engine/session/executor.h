#ifndef INFERRY_ENGINE_SESSION_EXECUTOR_H_
#define INFERRY_ENGINE_SESSION_EXECUTOR_H_

#include <map>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/core/batch_layout.h"
#include "engine/graph/graph.h"
#include "engine/kernels/kernel.h"
#include "engine/memory/memory_plan.h"
#include "engine/opencl/device.h"
#include "engine/opencl/transfer_buffer.h"

namespace inferry {

// Everything that depends on a batch's shape.
struct ExecutionPlan {
  BatchShape batch;
  MemoryPlan memory;
  std::vector<std::variant<Launch, const Node*>> steps;  // A node runs on the host.
};

// Owns a graph's activations and constants on a device, and runs and times its plans.
class Executor {
 public:
  // Both must outlive the executor.
  Executor(Device& device, const Graph& graph) : device_(device), graph_(graph) {}

  // For a constant that launches name as a tensor argument.
  absl::Status UploadConstant(ValueId id);

  // Returns once the outputs are in `transfer`. The arena grows to the largest plan so far, so a
  // plan that has run before allocates nothing.
  absl::StatusOr<Timings> Run(const ExecutionPlan& plan, TransferBuffer& transfer);

 private:
  absl::Status GrowArena(const ArenaPlan& arena);
  absl::Status RunSteps(const ExecutionPlan& plan, const TransferBuffer& transfer);
  absl::Status Enqueue(const Launch& launch, const MemoryPlan& memory,
                       const TransferBuffer& transfer);
  absl::Status RunOnHost(const Node& node, const MemoryPlan& memory,
                         const TransferBuffer& transfer);
  cl_mem BufferOf(const Location& location, const TransferBuffer& transfer) const;

  Device& device_;
  const Graph& graph_;
  std::map<ValueId, Buffer> constants_;
  std::vector<Buffer> arena_;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_SESSION_EXECUTOR_H_
