#ifndef INFERRY_SCHEDULER_OBSERVER_H_
#define INFERRY_SCHEDULER_OBSERVER_H_

#include <cstdint>

#include "absl/strings/string_view.h"
#include "engine/core/batch_layout.h"
#include "scheduler/clock.h"

namespace inferry {

// Hears what the scheduler does, from any thread. Devices and models come by label and name.
// Implementations must not block or call the scheduler.
class SchedulerObserver {
 public:
  virtual ~SchedulerObserver() = default;

  // A worker that is down has no model warm.
  virtual void OnWorkerState(absl::string_view device, bool up) = 0;
  virtual void OnModelWarm(absl::string_view model, absl::string_view device) = 0;
  // The learned cost of a batch, and of each item of the latest size in it.
  virtual void OnCost(absl::string_view model, absl::string_view device, Duration fixed,
                      Duration item) = 0;
  virtual void OnWorkerRestart(absl::string_view device) = 0;
  virtual void OnDeviceMemory(absl::string_view device, uint64_t bytes) = 0;
  virtual void OnQueueItems(absl::string_view model, int64_t items) = 0;
  // Comes before the batch's requests are answered.
  virtual void OnBatch(absl::string_view model, absl::string_view device, int64_t items,
                       double padding_ratio, const Timings& timings) = 0;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_OBSERVER_H_
