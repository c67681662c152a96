#ifndef INFERRY_SCHEDULER_POLICY_COST_MODEL_H_
#define INFERRY_SCHEDULER_POLICY_COST_MODEL_H_

#include <algorithm>
#include <array>
#include <cstdint>

#include "scheduler/api/clock.h"

namespace inferry {

// What a batch of one model costs on one device: a fixed part, and a part for each byte of input.
//
// A Kalman filter follows the two. It takes most change for a change in the device's speed, which
// moves both alike, so their shares outlast a long run of batches of one size. One slow batch
// counts for little; two in a row are believed at once.
class CostModel {
 public:
  CostModel(int64_t work, Duration took, TimePoint now);

  void Observe(int64_t work, Duration took, TimePoint now);

  Duration fixed() const { return Duration(static_cast<int64_t>(cost_[0] * 1e9)); }
  // The limit keeps sums over a long queue in range.
  Duration PerWork(int64_t work) const {
    return Duration(
        static_cast<int64_t>(std::min(cost_[1] * static_cast<double>(work), 1e5) * 1e9));
  }
  Duration Expected(int64_t work) const { return fixed() + PerWork(work); }

  // Bounds that allow for the noise seen so far, and for sizes unlike any seen. Few batches take
  // longer than Likely.
  Duration AtLeast(int64_t work) const;
  Duration Likely(int64_t work) const;
  Duration AtMost(int64_t work) const;

  // The usual relative error of Expected.
  double spread() const { return spread_; }
  TimePoint last_observed() const { return last_observed_; }

 private:
  using Pair = std::array<double, 2>;

  void AddUncertainty(const Pair& direction, double share);
  Pair cost_;  // Seconds: fixed, and for each byte.
  std::array<Pair, 2> covariance_{};
  double spread_ = 0.1;
  double surprise_ = 0;  // How many times too long the last batch took, if it was an outlier.
  int64_t least_work_;
  int64_t most_work_;
  TimePoint last_observed_;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_POLICY_COST_MODEL_H_
