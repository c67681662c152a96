#ifndef INFERRY_ENGINE_TUNING_CHECKED_SESSION_H_
#define INFERRY_ENGINE_TUNING_CHECKED_SESSION_H_

#include <memory>

#include "absl/status/statusor.h"
#include "engine/kernels/tuning.h"
#include "engine/session/session.h"

namespace inferry {

// A session whose kernels this driver has built and has been seen to compute rightly. A variant
// that fails is dropped for the next; when a node has none left, images give way to buffers, and
// wide kernels to grid ones unless the model asks for wide. The session's notes tell of each step.
//
// The outcome is kept in the device's cache, so that only the first load pays. After a build that
// hangs, it fails: with FAILED_PRECONDITION if a new process can go on from the cache.
absl::StatusOr<std::unique_ptr<Session>> CreateCheckedSession(Device& device, const Model& model,
                                                              const Tuning& tuning);
// The same with the tuning from the cache, if it has one. The unpacked weights are freed on return.
absl::StatusOr<std::unique_ptr<Session>> CreateCheckedSession(Device& device, Model model);

}  // namespace inferry

#endif  // INFERRY_ENGINE_TUNING_CHECKED_SESSION_H_
