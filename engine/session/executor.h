#ifndef INFERRY_ENGINE_SESSION_EXECUTOR_H_
#define INFERRY_ENGINE_SESSION_EXECUTOR_H_

#include <map>
#include <memory>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/core/batch_layout.h"
#include "engine/graph/graph.h"
#include "engine/kernels/kernel.h"
#include "engine/kernels/step_runner.h"
#include "engine/kernels/tuning.h"
#include "engine/memory/memory_plan.h"
#include "engine/opencl/device.h"
#include "engine/opencl/transfer_buffer.h"

namespace inferry {

// Everything that depends on a batch's shape.
struct ExecutionPlan {
  struct StepRange {
    int first;
    int end;
  };

  // Nodes that run together, and the steps that do it.
  struct Launch {
    std::vector<int> nodes;
    StepRange steps;
  };

  BatchShape batch;
  MemoryPlan memory;
  StepTable steps;
  std::vector<Launch> launches;                              // A node on the host has no steps.
  std::vector<std::variant<StepRange, const Node*>> stages;  // A node runs on the host.
};

// The plans of a batch whose items have several shapes, in order. The transfer memory holds each
// one's inputs, laid out as its plan says, and then each one's outputs.
using BatchParts = absl::Span<const ExecutionPlan* const>;

size_t TransferBytes(BatchParts parts);

// A graph's kernels, constants and activations on a device. Plans, runs and times batches.
class Executor {
 public:
  // Both must outlive the executor. Takes the data of the constants that only kernels read.
  static absl::StatusOr<std::unique_ptr<Executor>> Create(Device& device, Graph& graph,
                                                          const Tuning& tuning);

  // `memory` is from PlanShapes.
  absl::StatusOr<ExecutionPlan> Plan(const BatchShape& batch, MemoryPlan memory);

  // Returns once the outputs are in `transfer`. The arena grows to the largest plan so far, so a
  // plan that has run before allocates nothing.
  absl::StatusOr<Timings> Run(BatchParts parts, TransferBuffer& transfer);

  // Runs the plan's launches one by one, and gives the nanoseconds of each.
  absl::StatusOr<std::vector<int64_t>> TimeLaunches(const ExecutionPlan& plan,
                                                    TransferBuffer& transfer);

  // By node, how many ways a tuning chooses among.
  const std::vector<int>& ways() const { return ways_; }

 private:
  // How far a part's tensors lie from where they would in a batch of its own.
  struct Shift {
    size_t inputs;
    size_t outputs;
  };
  Executor(Device& device, const Graph& graph, Tuning tuning)
      : device_(device), graph_(graph), tuning_(std::move(tuning)), ways_(graph.nodes.size()) {}

  absl::Status CreateKernels(ProgramBuilder& program);
  absl::Status UploadConstants(const ConstantPool& pool);

  // Slots hold the transfer buffer, the constants, then the arena.
  BufferPlace PlaceOf(const Argument& argument, const MemoryPlan& memory) const;
  std::vector<cl_mem> Slots(const TransferBuffer& transfer) const;

  // Fills in the plan's launches, and moves tensors to bands.
  absl::StatusOr<std::vector<Step>> PlanSteps(ExecutionPlan& plan) const;

  absl::Status GrowArena(const ArenaPlan& arena);
  absl::Status RunStages(const ExecutionPlan& plan, const std::vector<cl_mem>& slots, Shift shift);
  absl::Status RunOnHost(const Node& node, const MemoryPlan& memory,
                         const std::vector<cl_mem>& slots, Shift shift);

  Device& device_;
  const Graph& graph_;
  Tuning tuning_;
  std::vector<int> ways_;
  std::vector<std::unique_ptr<Kernel>> kernels_;  // By node; null for those without a kernel.
  std::unique_ptr<StepRunner> runner_;
  std::map<ValueId, PooledConstant> constant_places_;
  std::vector<Buffer> constants_;
  std::vector<Buffer> arena_;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_SESSION_EXECUTOR_H_
