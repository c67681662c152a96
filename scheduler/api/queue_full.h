#ifndef INFERRY_SCHEDULER_API_QUEUE_FULL_H_
#define INFERRY_SCHEDULER_API_QUEUE_FULL_H_

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"

namespace inferry {

inline constexpr char kQueueFullMark[] = "inferry/queue-full";

// UNAVAILABLE, with a payload that IsQueueFull detects. Annotate drops the payload.
template <typename... Parts>
absl::Status QueueFullError(const Parts&... parts) {
  absl::Status status = absl::UnavailableError(absl::StrCat(parts...));
  status.SetPayload(kQueueFullMark, absl::Cord());
  return status;
}

inline bool IsQueueFull(const absl::Status& status) {
  return status.GetPayload(kQueueFullMark).has_value();
}

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_API_QUEUE_FULL_H_
