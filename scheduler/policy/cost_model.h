#ifndef INFERRY_SCHEDULER_POLICY_COST_MODEL_H_
#define INFERRY_SCHEDULER_POLICY_COST_MODEL_H_

#include <algorithm>
#include <array>
#include <cstdint>

#include "scheduler/api/clock.h"

namespace inferry {

// Estimates a batch's time for one model on one device: a fixed cost plus a cost per input byte.
//
// A Kalman filter tracks both. It attributes most change to the device's speed, which scales both
// alike, so their ratio survives a long run of equal-sized batches. One slow batch has little
// effect; two in a row rescale the estimate at once.
class CostModel {
 public:
  CostModel(int64_t work, Duration took, TimePoint now);

  void Observe(int64_t work, Duration took, TimePoint now);

  Duration fixed() const { return Duration(static_cast<int64_t>(cost_[0] * 1e9)); }
  // The cap keeps sums over a long queue from overflowing.
  Duration PerWork(int64_t work) const {
    return Duration(
        static_cast<int64_t>(std::min(cost_[1] * static_cast<double>(work), 1e5) * 1e9));
  }
  Duration Expected(int64_t work) const { return fixed() + PerWork(work); }

  // Bounds that allow for the observed noise, and for sizes outside the observed range. Few batches
  // take longer than Likely.
  Duration AtLeast(int64_t work) const;
  Duration Likely(int64_t work) const;
  Duration AtMost(int64_t work) const;

  // The usual relative error of Expected.
  double spread() const { return spread_; }
  TimePoint last_observed() const { return last_observed_; }

 private:
  using Pair = std::array<double, 2>;

  void AddUncertainty(const Pair& direction, double share);
  Pair cost_;  // In seconds: fixed, and per byte.
  std::array<Pair, 2> covariance_{};
  double spread_ = 0.1;
  double surprise_ = 0;  // Actual over expected time if the last batch was a slow outlier, or 0.
  int64_t least_work_;
  int64_t most_work_;
  TimePoint last_observed_;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_POLICY_COST_MODEL_H_
