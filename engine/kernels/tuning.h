#ifndef INFERRY_ENGINE_KERNELS_TUNING_H_
#define INFERRY_ENGINE_KERNELS_TUNING_H_

#include <vector>

namespace inferry {

// Departures from the defaults, for one model on one device. Any values give right answers.
struct Tuning {
  // By node, which of the ways to compute it: 0, or no entry, for the one that seems fastest.
  std::vector<int> choices;
  // How much of a core's cache the bands of rows reckon with. With 0 there are none.
  int cache_percent = 100;

  bool operator==(const Tuning&) const = default;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_TUNING_H_
