#ifndef INFERRY_SERVER_SERVABLE_HOST_STAGE_H_
#define INFERRY_SERVER_SERVABLE_HOST_STAGE_H_

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/servable/device_model.h"
#include "server/servable/host_pool.h"
#include "server/servable/servable.h"

namespace inferry {

// Work on the host before and after a model, such as decoding an image. It is plain synchronous
// code, which runs on several threads of the host pool at once.
class HostStage {
 public:
  struct Preprocessed {
    std::vector<InferTensor> inputs;  // For the model.
    // Gets all of the model's outputs, and appends its own. Null if the request needs none.
    std::function<absl::Status(InferResponse&)> postprocess;
    MemoryClaim memory;  // For the inputs.
  };

  virtual ~HostStage() = default;

  virtual const ServableSignature& signature() const = 0;
  // `request` lives until `postprocess` has returned.
  virtual absl::StatusOr<Preprocessed> Preprocess(const InferRequest& request) const = 0;
};

// A job that takes its turn as a request to this model.
HostPool::Job JobFor(const DeviceModel& owner, const InferRequest& request,
                     std::function<void()> work);

// Runs a stage's preprocessing, the model, and the stage's postprocessing. A request is admitted
// once, and its deadline and cancel flag hold throughout.
class Pipeline final : public Servable {
 public:
  // `model` and `pool` must outlive the pipeline, and the pipeline its requests.
  Pipeline(std::unique_ptr<HostStage> stage, const DeviceModel& model, HostPool& pool)
      : stage_(std::move(stage)), model_(model), pool_(pool) {}

  const ServableSignature& signature() const override { return stage_->signature(); }
  void Infer(InferRequest request, InferDone done) const override;
  bool HasAmpleRoom(const InferRequest& request) const override;

 private:
  struct Run;

  void Preprocess(const std::shared_ptr<Run>& run) const;
  void Postprocess(const std::shared_ptr<Run>& run, absl::StatusOr<InferResponse> response) const;

  std::unique_ptr<HostStage> stage_;
  const DeviceModel& model_;
  HostPool& pool_;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_SERVABLE_HOST_STAGE_H_
