#ifndef INFERRY_ENGINE_KERNELS_TUNING_H_
#define INFERRY_ENGINE_KERNELS_TUNING_H_

#include <set>
#include <string>
#include <vector>

#include "engine/device/kernel_options.h"

namespace inferry {

// Departures from the defaults, for one model on one device. They go before the model's options.
struct Tuning {
  // By node, which of the ways to compute it: 0, or no entry, for the one that seems fastest.
  std::vector<int> choices;
  // How much of a core's cache the bands of rows reckon with. With 0 there are none.
  int cache_percent = 100;
  Family family = Family::kAuto;
  StorageKind storage = StorageKind::kAuto;
  int work_group_size = 0;

  // These two are for faulty drivers.
  bool is_plain = false;          // Each node takes its last way, which is the simplest.
  std::set<std::string> dropped;  // Variants, by their keys.

  bool operator==(const Tuning&) const = default;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_TUNING_H_
