#ifndef INFERRY_SERVER_SERVICE_PHOTO_CALL_H_
#define INFERRY_SERVER_SERVICE_PHOTO_CALL_H_

#include <cstdint>
#include <functional>

#include "absl/status/statusor.h"
#include "protos/inference.pb.h"
#include "scheduler/scheduler.h"
#include "server/kserve/photo_request.h"
#include "server/service/photo_pool.h"

namespace inferry {

// A photo's way: decoded on the pool, computed through the scheduler, and its outputs read on the
// pool again. All that it refers to must live as long as `done` does.
struct PhotoCall {
  const ServedModel& model;
  PhotoRequest request;
  double max_megapixels;
  TimePoint start;
  Urgency urgency;
  CancelFlag cancelled;  // May be null.
  int64_t held_bytes;
  inference::ModelInferResponse& message;
  // Called exactly once, on any thread, with `message` filled in. The result has only its times.
  std::function<void(const absl::StatusOr<Response>&)> done;
};

void StartPhotoCall(PhotoCall call, PhotoPool& pool, Scheduler& scheduler);

}  // namespace inferry

#endif  // INFERRY_SERVER_SERVICE_PHOTO_CALL_H_
