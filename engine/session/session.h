#ifndef INFERRY_ENGINE_SESSION_SESSION_H_
#define INFERRY_ENGINE_SESSION_SESSION_H_

#include <cstddef>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/base/file.h"
#include "engine/memory/memory_plan.h"
#include "engine/opencl/device.h"
#include "engine/opencl/transfer_buffer.h"
#include "engine/session/executor.h"
#include "engine/session/model.h"
#include "engine/tensor/batch_layout.h"
#include "engine/tensor/signature.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// A model compiled for one device. Creating it builds its program and packs every weight; after
// that a new input shape costs only a plan. Used by one thread at a time, like its device.
class Session {
 public:
  struct Result {
    std::vector<NamedTensor> outputs;
    Timings timings;
  };

  // `device` must outlive the session. This does not check the kernels; CreateCheckedSession does.
  static absl::StatusOr<std::unique_ptr<Session>> Create(Device& device, Model model,
                                                         const Tuning& tuning,
                                                         std::vector<std::string> warnings = {});

  // For a data-dependent model, from a session for each of its segments.
  static std::unique_ptr<Session> OfSegments(Device& device, Model model,
                                             std::vector<std::unique_ptr<Session>> segments);

  const Tuning& tuning() const { return tuning_; }

  const Signature& signature() const { return model_.signature; }
  // Without the data of the constants that are on the device.
  const Graph& graph() const { return model_.graph; }

  // By node, the number of tuning candidates.
  const std::vector<int>& candidates() const { return executor_->candidates(); }

  // Such as "grid kernels, fp16, images, work-groups of 64".
  std::string DescribeKernels() const;
  bool computes_in_fp16() const;
  // For the log: the fallbacks taken on this device, and why.
  const std::vector<std::string>& warnings() const { return warnings_; }

  void AddWarning(std::string warning) { warnings_.push_back(std::move(warning)); }

  // From now on, activations lie in `arena`. Sessions that share one must run one at a time.
  void ShareArena(const std::shared_ptr<Arena>& arena);

  // Runs inputs given by name, with their items stacked, and returns copies of the outputs.
  absl::StatusOr<Result> Run(absl::Span<const NamedTensor> inputs,
                             InputKind kind = InputKind::kRequest);

  // The same for a data-dependent model, with the inputs in the signature's order. It calls
  // `on_progress` between steps, and `observer` before each segment.
  using SegmentObserver = std::function<void(int segment, absl::Span<const Tensor> inputs)>;
  absl::StatusOr<Result> RunSegments(absl::Span<const Tensor> inputs, InputKind kind,
                                     const std::function<absl::Status()>& on_progress = nullptr,
                                     const SegmentObserver& observer = nullptr);

  // Of a data-dependent model, the segments that these inputs reach, each with its first inputs.
  // Any other model is its own one segment.
  struct SegmentCall {
    Session* session;
    int index;
    std::vector<NamedTensor> inputs;
    BatchShape batch;
  };
  absl::StatusOr<std::vector<SegmentCall>> TraceSegments(absl::Span<const NamedTensor> inputs);

  // The methods from here to InferOutputs are not for data-dependent models.

  // Runs inputs in the signature's order. The outputs lie in the session's own memory, which the
  // next run overwrites.
  absl::StatusOr<std::vector<Tensor>> Compute(const BatchShape& batch,
                                              absl::Span<const Tensor> inputs, InputKind kind,
                                              Timings& timings);

  // Copies to or from the session's memory, on all cores if the kernels run there.
  void Copy(absl::Span<const std::byte> from, std::byte* to) const;

  // Runs one item, a node at a time.
  absl::StatusOr<Result> Probe(absl::Span<const NamedTensor> inputs, NodeProbe probe);

  // The zero-copy path: Prepare, write the inputs at the plan's offsets, Run, and read the outputs
  // in place. Recent plans are cached, and none may outlive the session.
  absl::StatusOr<std::shared_ptr<const ExecutionPlan>> Prepare(const BatchShape& batch);
  absl::StatusOr<Timings> Run(BatchParts parts, TransferBuffer& transfer,
                              InputKind kind = InputKind::kRequest, const Pause& pause = nullptr);
  size_t ArenaBytes(BatchParts parts) const { return executor_->ArenaBytes(parts); }
  // Whether a pause may run this session again. GPU kernels keep images and scratch memory.
  bool is_reentrant() const { return executor_ != nullptr && !executor_->gpu(); }

  // Runs the plan's launches one by one, and returns the nanoseconds of each.
  absl::StatusOr<std::vector<int64_t>> TimeLaunches(const ExecutionPlan& plan,
                                                    TransferBuffer& transfer) {
    return executor_->TimeLaunches(plan, transfer);
  }

  // The outputs' shapes for one item, without a plan.
  absl::StatusOr<std::vector<Shape>> InferOutputs(const std::vector<Shape>& inputs) const;

  struct Sample {
    BatchShape batch;
    int64_t ns;
  };

  // Runs and times a synthetic batch, for drivers that defer work until the first launch. Returns
  // nullopt if no sample shape works.
  absl::StatusOr<std::optional<Sample>> WarmUp();

 private:
  Session(Device& device, Model model);

  absl::StatusOr<ExecutionPlan> Plan(const BatchShape& batch, Executor::RowTiling row_tiles);
  absl::Status ReserveOwnTransfer(size_t bytes);

  struct Feed {
    BatchShape batch;
    std::vector<Tensor> tensors;  // In the signature's order.
  };
  absl::StatusOr<Feed> Bind(absl::Span<const NamedTensor> inputs) const;
  absl::Status PutInputs(absl::Span<const Tensor> inputs, const ExecutionPlan& plan);
  std::vector<Tensor> OutputsOf(const ExecutionPlan& plan) const;

  Device& device_;
  Model model_;
  Tuning tuning_;
  std::vector<std::string> warnings_;
  std::unique_ptr<Executor> executor_;  // Null for a data-dependent model.
  std::vector<std::unique_ptr<Session>> segments_;
  std::list<std::shared_ptr<const ExecutionPlan>> plans_;  // The most recently used first.
  Mapping own_memory_;
  std::unique_ptr<TransferBuffer> own_transfer_;
};

// Copies of tensors, under the names of `specs`.
std::vector<NamedTensor> NamedCopies(absl::Span<const TensorSpec> specs,
                                     absl::Span<const Tensor> tensors);

}  // namespace inferry

#endif  // INFERRY_ENGINE_SESSION_SESSION_H_
