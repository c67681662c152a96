#ifndef INFERRY_ENGINE_SESSION_SESSION_H_
#define INFERRY_ENGINE_SESSION_SESSION_H_

#include <cstddef>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/core/batch_layout.h"
#include "engine/core/file.h"
#include "engine/core/signature.h"
#include "engine/core/tensor.h"
#include "engine/memory/memory_plan.h"
#include "engine/opencl/device.h"
#include "engine/opencl/transfer_buffer.h"
#include "engine/session/executor.h"
#include "engine/session/model.h"

namespace inferry {

// A model compiled for one device. Creating it builds its program and packs every weight; after
// that a new input shape costs only a plan. Used by one thread at a time, like its device.
class Session {
 public:
  struct Result {
    std::vector<NamedTensor> outputs;
    Timings timings;
  };

  // `device` must outlive the session. The first takes the tuning that its cache has, if any.
  static absl::StatusOr<std::unique_ptr<Session>> Create(Device& device, Model model);
  static absl::StatusOr<std::unique_ptr<Session>> Create(Device& device, Model model,
                                                         const Tuning& tuning);

  const Signature& signature() const { return model_.signature; }
  // Without the data of the constants that are on the device.
  const Graph& graph() const { return model_.graph; }

  // By node, how many ways a tuning chooses among.
  const std::vector<int>& ways() const { return executor_->ways(); }

  // Runs inputs given by name, with their items stacked, and returns copies of the outputs.
  absl::StatusOr<Result> Run(absl::Span<const NamedTensor> inputs);

  // The way without copies: plan, put the inputs where the plan's layout says, run, and read the
  // outputs in place. Recent plans are kept, and none may outlive the session.
  absl::StatusOr<std::shared_ptr<const ExecutionPlan>> Prepare(const BatchShape& batch);
  absl::StatusOr<Timings> Run(BatchParts parts, TransferBuffer& transfer);

  // Runs the plan's launches one by one, and gives the nanoseconds of each.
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

  // Runs a sample of zeros, for drivers that put off work until the first launch, and times it.
  // Gives nothing if only a request can tell which sizes work.
  absl::StatusOr<std::optional<Sample>> WarmUp();

 private:
  Session(Device& device, Model model);

  absl::Status ReserveOwnTransfer(size_t bytes);

  Device& device_;
  Model model_;
  std::unique_ptr<Executor> executor_;
  std::list<std::shared_ptr<const ExecutionPlan>> plans_;  // The most recently used first.
  Mapping own_memory_;
  std::unique_ptr<TransferBuffer> own_transfer_;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_SESSION_SESSION_H_
