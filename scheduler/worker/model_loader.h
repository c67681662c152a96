#ifndef INFERRY_SCHEDULER_WORKER_MODEL_LOADER_H_
#define INFERRY_SCHEDULER_WORKER_MODEL_LOADER_H_

#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/base/file.h"
#include "engine/session/session.h"
#include "protos/worker.pb.h"

namespace inferry {

// Loads one model from its file into a warm session. In a background load, no Step blocks the
// worker for longer than one run of the model.
class ModelLoader {
 public:
  // `device` must outlive the loader.
  ModelLoader(Device& device, const worker::LoadModel& command, std::vector<UniqueFd> fds,
              int warm_up_runs);

  // Returns null if the reply is unfinished or asks for files. Call again only if it is unfinished.
  absl::StatusOr<std::unique_ptr<Session>> Step(worker::Reply& reply);

 private:
  bool in_background_;
  int runs_left_;
  std::vector<std::string> wanted_files_;
  std::unique_ptr<Session> session_;
  std::optional<Session::Sample> fastest_;
  std::future<absl::StatusOr<std::unique_ptr<Session>>> creation_;  // Last: joins its thread.
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_WORKER_MODEL_LOADER_H_
