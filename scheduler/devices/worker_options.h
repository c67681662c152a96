#ifndef INFERRY_SCHEDULER_DEVICES_WORKER_OPTIONS_H_
#define INFERRY_SCHEDULER_DEVICES_WORKER_OPTIONS_H_

#include <chrono>
#include <cmath>
#include <filesystem>
#include <memory>
#include <optional>

#include "engine/device/cache_pruning.h"
#include "engine/device/device_info.h"
#include "scheduler/api/clock.h"
#include "scheduler/api/memory_ledger.h"
#include "scheduler/policy/residency.h"

namespace inferry {

// How long workers may take before they count as hung.
struct TimeLimits {
  Duration watchdog = std::chrono::seconds(3);  // Added to ten times the usual duration.
  Duration load = std::chrono::minutes(10);
  Duration compile = std::chrono::minutes(30);
  // How long requests wait for a model that every device has lost and failed to reload.
  Duration restart_wait = std::chrono::seconds(15);
  Duration build = kDefaultBuildLimit;     // Per kernel. The worker itself enforces it.
  Duration run = std::chrono::minutes(1);  // For a request to a data-dependent model.

  Duration open() const { return std::min<Duration>(load, std::chrono::minutes(2)); }

  // The limit for a task that normally takes `usual`. Grows per retry, in case `usual` is too low.
  Duration Watch(Duration usual, int earlier_tries) const {
    return Scaled(watchdog, 1 + earlier_tries) +
           Scaled(usual, 10 * std::pow(4, std::min(earlier_tries, 8)));
  }

  // Watch, capped at `most`. Returns `most` for a task that has not been timed.
  Duration WatchUpTo(Duration most, std::optional<Duration> usual, int earlier_tries) const {
    return usual ? std::min(Watch(*usual, earlier_tries), most) : most;
  }
};

// How workers are started and watched.
struct WorkerOptions {
  std::filesystem::path program;
  std::filesystem::path cache_directory;  // Empty disables the cache.
  uint64_t cache_bytes = kDefaultCacheBytes;
  std::filesystem::path scratch_directory;  // Owned by the parent, since workers are killed.
  TransferMode transfer = TransferMode::kAuto;
  TimeLimits limits;
  uint64_t memory_budget = 0;  // Per device. 0 derives it from free memory.
  std::shared_ptr<MemoryLedger> memory = std::make_shared<MemoryLedger>();
  ResidencyOptions residency;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_DEVICES_WORKER_OPTIONS_H_
