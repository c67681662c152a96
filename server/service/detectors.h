#ifndef INFERRY_SERVER_SERVICE_DETECTORS_H_
#define INFERRY_SERVER_SERVICE_DETECTORS_H_

#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/repository/model_table.h"

namespace inferry {

// The served models that find objects in photos.
std::vector<std::string> ListDetectors(const ModelTable& table);

// The detector for a client that names none: the first by name, and from then on the same for as
// long as it is served, so that a new model never takes over a camera. Thread-safe.
class DefaultDetector {
 public:
  // Logs each new choice. The error says why there is none.
  absl::StatusOr<std::string> Choose(const ModelTable& table);

 private:
  std::mutex mutex_;
  std::string chosen_;  // Guarded by mutex_.
};

}  // namespace inferry

#endif  // INFERRY_SERVER_SERVICE_DETECTORS_H_
