#ifndef INFERRY_SCHEDULER_API_OBSERVER_H_
#define INFERRY_SCHEDULER_API_OBSERVER_H_

#include <cstdint>

#include "absl/strings/string_view.h"
#include "engine/tensor/batch_layout.h"
#include "scheduler/api/clock.h"

namespace inferry {

// Is notified of device events. Devices are identified by label. Implementations of both observers
// must not block or call the scheduler.
class SchedulerObserver {
 public:
  virtual ~SchedulerObserver() = default;

  virtual void OnWorkerState(absl::string_view device, bool up) = 0;
  virtual void OnWorkerRestart(absl::string_view device) = 0;
  virtual void OnDeviceMemory(absl::string_view device, uint64_t bytes) = 0;
};

// Is notified of one model's events.
class ModelObserver {
 public:
  virtual ~ModelObserver() = default;

  // Called only on a change, on the scheduler's thread.
  virtual void OnWarm(absl::string_view device, bool warm) = 0;
  // The same for a model that the device loads when a request comes.
  virtual void OnStandby(absl::string_view device, bool stands_by) = 0;
  // The learned cost: fixed per batch, and per item of the latest size.
  virtual void OnCost(absl::string_view device, Duration fixed, Duration item) = 0;
  virtual void OnQueueItems(int64_t items) = 0;
  // Called before the batch's requests are answered.
  virtual void OnBatch(absl::string_view device, int64_t items, double padding_ratio,
                       const Timings& timings) = 0;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_API_OBSERVER_H_
