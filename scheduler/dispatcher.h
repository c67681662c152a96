#ifndef INFERRY_SCHEDULER_DISPATCHER_H_
#define INFERRY_SCHEDULER_DISPATCHER_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "scheduler/batch_queue.h"
#include "scheduler/request.h"

namespace inferry {

inline constexpr int kSlotsPerDevice = 2;

// Decides which batch goes to which device, and when. Has no clock and no thread.
//
// A batch is formed when a device is idle, so it holds all that has arrived by then. A busy device
// gets a second batch only if that is full already and no idle device can take it: it is then
// copied in while the first runs.
class Dispatcher {
 public:
  struct Assignment {
    int device;
    Batch batch;
  };

  explicit Dispatcher(int devices) : devices_(devices) {}

  void AddModel(int model, const QueueOptions& options, const Signature& signature) {
    queues_.try_emplace(model, options, signature);
  }
  BatchQueue& queue(int model) { return queues_.at(model); }

  void SetLoaded(int device, int model) { devices_[device].models.insert(model); }
  bool IsLoadedAnywhere(int model) const;
  // The device has lost its models and its batches.
  void Reset(int device) { devices_[device] = {}; }

  // From now on no batch waits for company.
  void Hurry() { hurried_ = true; }

  // Call it until it gives nothing, and Finish for every batch that it gave.
  std::optional<Assignment> Next(TimePoint now);
  void Finish(int device) { --devices_[device].batches; }

  // When time alone will let Next give a batch.
  std::optional<TimePoint> WakeTime() const;

  // Whether nothing waits and nothing runs.
  bool IsIdle() const;

 private:
  struct DeviceState {
    std::set<int> models;
    int batches = 0;
    uint64_t last_turn = 0;
  };

  // Among the devices that have the model and a free slot: the least busy, then the longest unused.
  std::optional<int> ChooseDevice(int model) const;

  std::vector<DeviceState> devices_;
  std::map<int, BatchQueue> queues_;
  uint64_t turn_ = 0;
  bool hurried_ = false;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_DISPATCHER_H_
