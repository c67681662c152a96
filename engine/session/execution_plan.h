#ifndef INFERRY_ENGINE_SESSION_EXECUTION_PLAN_H_
#define INFERRY_ENGINE_SESSION_EXECUTION_PLAN_H_

#include <cstdint>
#include <variant>
#include <vector>

#include "absl/types/span.h"
#include "engine/kernels/kernel.h"
#include "engine/kernels/step_runner.h"
#include "engine/memory/memory_plan.h"

namespace inferry {

// Everything that depends on a batch's shape.
struct ExecutionPlan {
  struct StepRange {
    int first;
    int end;
  };

  // Nodes that run together, and their steps.
  struct Launch {
    std::vector<int> nodes;
    StepRange steps;
  };

  BatchShape batch;
  MemoryPlan memory;
  std::vector<int> images;  // By block of `memory.images`.
  StepTable steps;
  std::vector<Launch> launches;                              // A node on the host has no steps.
  std::vector<std::variant<StepRange, const Node*>> stages;  // A node runs on the host.

  // Set if the plan can be packed with others: each node's steps, and the most rows of a Dense.
  std::vector<std::vector<Step>> steps_by_node;
  int64_t tokens = 0;
};

// The plans of a batch whose items have several shapes, in order. The transfer memory holds each
// one's inputs, laid out as its plan says, and then each one's outputs.
using BatchParts = absl::Span<const ExecutionPlan* const>;

}  // namespace inferry

#endif  // INFERRY_ENGINE_SESSION_EXECUTION_PLAN_H_
