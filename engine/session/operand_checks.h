#ifndef INFERRY_ENGINE_SESSION_OPERAND_CHECKS_H_
#define INFERRY_ENGINE_SESSION_OPERAND_CHECKS_H_

#include <cstddef>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "engine/graph/graph.h"
#include "engine/kernels/step_runner.h"
#include "engine/memory/memory_plan.h"
#include "engine/opencl/device.h"

namespace inferry {

// Checks one run's indices and divisors. They are read back with its outputs, so no kernel waits.
class OperandChecks {
 public:
  // `transfer` is the host's side of the transfer buffer.
  OperandChecks(const Device& device, const Graph& graph, absl::Span<std::byte> transfer)
      : device_(device), graph_(graph), transfer_(transfer) {}

  // Enqueues the read of a node's operand, which lies at `place`. The queue must finish before this
  // object is destroyed.
  absl::Status Fetch(const Node& node, const MemoryPlan& plan, const TensorPlace& place,
                     const LaunchMemory& memory);

  // Call once the outputs are back. INVALID_ARGUMENT names the first node that fails.
  absl::Status Check() const;

 private:
  struct Operand {
    const Node* node;
    const MemoryPlan* plan;
    Tensor values;
    ClEvent read;
  };

  const Device& device_;
  const Graph& graph_;
  absl::Span<std::byte> transfer_;
  std::vector<Operand> operands_;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_SESSION_OPERAND_CHECKS_H_
