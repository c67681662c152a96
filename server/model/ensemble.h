#ifndef INFERRY_SERVER_MODEL_ENSEMBLE_H_
#define INFERRY_SERVER_MODEL_ENSEMBLE_H_

#include <condition_variable>
#include <mutex>
#include <string>

#include "server/model/ensemble_graph.h"
#include "server/model/ports.h"
#include "server/servable/servable.h"

namespace inferry {

// Sends requests to models by name. An empty `version` is the newest.
class ModelRouter {
 public:
  virtual ~ModelRouter() = default;
  virtual void Infer(const std::string& name, absl::string_view version,
                     absl::StatusOr<InferRequest> request, InferDone done) = 0;
  virtual bool HasAmpleRoom(const std::string& name, absl::string_view version,
                            const InferRequest& request) const = 0;
};

// What all ensembles share. Thread-safe.
class EnsembleContext {
 public:
  // Call it before the first request. `router` must outlive the requests.
  void set_router(ModelRouter& router) { router_ = &router; }
  ModelRouter& router() const { return *router_; }

  // Counts a request until End. Once closed, it takes only the steps of those that it has.
  absl::Status Begin(const InferRequest& request);
  void End();
  // Lets requests finish while their members still take steps.
  void CloseAndWait(TimePoint deadline);

 private:
  ModelRouter* router_ = nullptr;
  std::mutex mutex_;  // Guards the next two.
  int64_t running_ = 0;
  bool is_closed_ = false;
  std::condition_variable is_idle_;
};

// Runs each step as an ordinary request to its member, as soon as the step's inputs exist.
// Members are found by name each time, so they can be swapped.
class Ensemble final : public Servable {
 public:
  // All must outlive the ensemble, and the ensemble its requests.
  Ensemble(const EnsembleGraph& graph, const Ports& ports, int64_t max_batch_size,
           EnsembleContext& context)
      : graph_(graph), ports_(ports), max_batch_size_(max_batch_size), context_(context) {}

  const ServableSignature& signature() const override { return signature_; }
  void Infer(InferRequest request, InferDone done) const override;
  bool HasAmpleRoom(const InferRequest& request) const override;

 private:
  struct Run;

  absl::Status CheckInputs(const InferRequest& request) const;
  void Plan(Run& run) const;
  void Advance(const std::shared_ptr<Run>& run, std::unique_lock<std::mutex> lock) const;
  absl::StatusOr<InferResponse> Answer(Run& run) const;

  const EnsembleGraph& graph_;
  const Ports& ports_;
  const int64_t max_batch_size_;
  EnsembleContext& context_;
  const ServableSignature signature_;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_MODEL_ENSEMBLE_H_
