#ifndef INFERRY_SERVER_SERVABLE_DEVICE_MODEL_H_
#define INFERRY_SERVER_SERVABLE_DEVICE_MODEL_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "scheduler/scheduler.h"
#include "server/servable/servable.h"

namespace inferry {

// Checks a request's inputs against a model, and returns a scheduler request that points to them.
absl::StatusOr<Request> BindRequest(const HostedModel& model, const InferRequest& request);

// A model's own tensors, computed on the devices through the scheduler.
class DeviceModel final : public Servable {
 public:
  // Both must outlive this object.
  DeviceModel(Scheduler& scheduler, const HostedModel& model)
      : scheduler_(scheduler), model_(model) {}

  const ServableSignature& signature() const override { return signature_; }
  void Infer(InferRequest request, InferDone done) const override;
  bool HasAmpleRoom(const InferRequest& request) const override;
  bool HasAmpleRoom(int64_t items, int64_t bytes) const {
    return scheduler_.HasAmpleRoom(model_, items, bytes);
  }

  // How many rows keep all devices busy: one batch runs on each, and one waits.
  size_t window() const;
  const HostedModel& hosted() const { return model_; }

  // Runs the model's only input in a batch of its own, ahead of the queue. Blocks.
  absl::StatusOr<InferResponse> RunAlone(const Tensor& input) const;

 private:
  void Submit(InferRequest request, bool run_alone, InferDone done) const;
  void SubmitRows(const Request& whole, const std::shared_ptr<const InferRequest>& request,
                  int64_t part_rows, InferDone done) const;
  void SubmitBatch(Request bound, InferRequest request, InferDone done) const;

  Scheduler& scheduler_;
  const HostedModel& model_;
  const ServableSignature signature_;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_SERVABLE_DEVICE_MODEL_H_
