#ifndef INFERRY_ENGINE_SESSION_EXECUTOR_H_
#define INFERRY_ENGINE_SESSION_EXECUTOR_H_

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/graph/graph.h"
#include "engine/graph/interpreter.h"
#include "engine/kernels/backend.h"
#include "engine/kernels/kernel.h"
#include "engine/kernels/kernel_set.h"
#include "engine/kernels/step_runner.h"
#include "engine/kernels/tuning.h"
#include "engine/memory/memory_plan.h"
#include "engine/opencl/device.h"
#include "engine/opencl/transfer_buffer.h"
#include "engine/session/activations.h"
#include "engine/session/execution_plan.h"
#include "engine/tensor/batch_layout.h"

namespace inferry {

size_t TransferBytes(BatchParts parts);

// Sees a node once it has run, and may read its inputs and outputs that are not constants.
using TensorReader = absl::FunctionRef<absl::StatusOr<Tensor>(ValueId)>;
using NodeProbe = absl::FunctionRef<absl::Status(int node, TensorReader read)>;

// Called between a run's launches, when the device has finished all before. It may run other
// batches, though not in the same arena.
using Pause = std::function<void()>;

// A graph's kernels, constants and activations on a device. Plans, runs and times batches.
class Executor {
 public:
  // Both must outlive the executor. Moves out the data of the constants that only kernels read.
  static absl::StatusOr<std::unique_ptr<Executor>> Create(Device& device, Graph& graph,
                                                          const KernelOptions& options,
                                                          const Tuning& tuning);

  enum class RowTiling { kAsTuned, kNone };
  // `memory` is from PlanShapes with limits().
  absl::StatusOr<ExecutionPlan> Plan(const BatchShape& batch, MemoryPlan memory,
                                     RowTiling row_tiles = RowTiling::kAsTuned);

  // Returns once the outputs are in `transfer`. The arena grows to the largest plan so far, so a
  // plan that has run before allocates nothing.
  absl::StatusOr<Timings> Run(BatchParts parts, TransferBuffer& transfer, InputKind kind,
                              const Pause& pause = nullptr);
  // The most arena that Run needs for these parts.
  size_t ArenaBytes(BatchParts parts) const;

  // Runs the plan's launches one by one, and returns the nanoseconds of each.
  absl::StatusOr<std::vector<int64_t>> TimeLaunches(const ExecutionPlan& plan,
                                                    TransferBuffer& transfer);

  // Runs a one-item plan without row tiling, and calls `probe` for each node that writes memory.
  absl::Status Probe(const ExecutionPlan& plan, TransferBuffer& transfer, NodeProbe probe);

  void ShareArena(const std::shared_ptr<Arena>& arena) { activations_.ShareArena(arena); }

  // By node, the number of tuning candidates.
  const std::vector<int>& candidates() const { return candidates_; }
  const std::optional<GpuTarget>& gpu() const { return gpu_; }
  bool packs() const { return pack_tokens_ > 0; }
  const MemoryLimits& limits() const { return limits_; }
  // Why a plan fell back from images to buffers, if one did.
  const absl::Status& image_failure() const { return image_failure_; }

 private:
  Executor(Device& device, const Graph& graph, const Backend& backend, KernelSet& set,
           int cache_percent);

  absl::Status UploadConstants(const ConstantPool& pool);

  // The buffers are the transfer buffer, the constants, then the arena.
  TensorPlace PlaceOf(const Argument& argument, const ExecutionPlan& plan) const;
  LaunchMemory MemoryFor(const TransferBuffer& transfer) const;

  // Fills in the plan's launches, and moves tensors to row tiles.
  absl::StatusOr<std::vector<Step>> PlanSteps(ExecutionPlan& plan, RowTiling row_tiles) const;
  absl::Status Encode(absl::Span<const Step> steps, ExecutionPlan& plan);
  absl::Status PlaceActivations(absl::Span<const int> times, ExecutionPlan& plan);

  // Null if the parts must run in turn, as when the device has no room for them together.
  std::unique_ptr<ExecutionPlan> Pack(BatchParts parts);

  absl::Status RunStages(const ExecutionPlan& plan, const LaunchMemory& memory,
                         std::vector<ClEvent>& events, const Pause& pause);
  absl::Status RunLaunch(const ExecutionPlan& plan, const ExecutionPlan::Launch& launch,
                         const LaunchMemory& memory, std::vector<ClEvent>& events);
  absl::Status RunOnHost(const Node& node, const ExecutionPlan& plan, const LaunchMemory& memory);

  Device& device_;
  const Graph& graph_;
  std::optional<GpuTarget> gpu_;
  MemoryLimits limits_;
  int64_t cores_;
  int64_t row_tile_bytes_;  // Per-core cache budget. 0 disables row tiling.
  int64_t pack_tokens_;     // The most in one pack. 0 for a model that gains nothing by packing.
  std::vector<int> candidates_;
  std::vector<std::unique_ptr<Kernel>> kernels_;  // By node; null for those without a kernel.
  std::vector<const Node*> checked_nodes_;
  std::unique_ptr<StepRunner> runner_;
  std::map<ValueId, PooledConstant> constant_places_;
  std::vector<Buffer> constants_;
  Activations activations_;
  absl::Status image_failure_;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_SESSION_EXECUTOR_H_
