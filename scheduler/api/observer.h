#ifndef INFERRY_SCHEDULER_API_OBSERVER_H_
#define INFERRY_SCHEDULER_API_OBSERVER_H_

#include <cstdint>

#include "absl/strings/string_view.h"
#include "engine/tensor/batch_layout.h"
#include "scheduler/api/clock.h"

namespace inferry {

// Hears what becomes of the devices, which come by label. Implementations of this and the next
// must not block or call the scheduler.
class SchedulerObserver {
 public:
  virtual ~SchedulerObserver() = default;

  virtual void OnWorkerState(absl::string_view device, bool up) = 0;
  virtual void OnWorkerRestart(absl::string_view device) = 0;
  virtual void OnDeviceMemory(absl::string_view device, uint64_t bytes) = 0;
};

// Hears what becomes of one model.
class ModelObserver {
 public:
  virtual ~ModelObserver() = default;

  // Only at a change, and on the scheduler's thread.
  virtual void OnWarm(absl::string_view device, bool warm) = 0;
  // The learned cost of a batch, and of each item of the latest size in it.
  virtual void OnCost(absl::string_view device, Duration fixed, Duration item) = 0;
  virtual void OnQueueItems(int64_t items) = 0;
  // Comes before the batch's requests are answered.
  virtual void OnBatch(absl::string_view device, int64_t items, double padding_ratio,
                       const Timings& timings) = 0;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_API_OBSERVER_H_
