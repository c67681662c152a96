#ifndef INFERRY_ENGINE_KERNELS_TUNING_H_
#define INFERRY_ENGINE_KERNELS_TUNING_H_

#include <set>
#include <string>
#include <vector>

#include "engine/device/kernel_options.h"

namespace inferry {

// Departures from the defaults, for one model on one device. They override the model's options.
struct Tuning {
  // By node, the chosen candidate. 0, or no entry, is the best estimate.
  std::vector<int> choices;
  // The share of a core's cache that row tiles may use. 0 disables row tiling.
  int cache_percent = 100;
  Family family = Family::kAuto;
  StorageKind storage = StorageKind::kAuto;
  int work_group_size = 0;

  // These two are for faulty drivers.
  bool is_plain = false;          // Each node takes its last, simplest candidate.
  std::set<std::string> dropped;  // Variants, by their keys.

  bool operator==(const Tuning&) const = default;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_TUNING_H_
