#include "scheduler/policy/cost_model.h"

#include <algorithm>
#include <cmath>

namespace inferry {
namespace {

// The fixed cost's assumed share, until batches of two sizes have run.
constexpr double kFirstFixedShare = 0.2;

// Standard deviations, as shares of a batch's time.
constexpr double kNoise = 0.15;
constexpr double kFirstShareError = 0.5;
constexpr double kSpeedDriftPerBatch = 0.04;
constexpr double kSpeedDriftPerRootSecond = 0.1;
constexpr double kMostSpeedDrift = 0.5;
constexpr double kShareDriftPerBatch = 0.01;

constexpr double kOutlierDeviations = 3;
constexpr double kShortestSeconds = 1e-6;

double Ratio(int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

}  // namespace

CostModel::CostModel(int64_t work, Duration took, TimePoint now)
    : least_work_(work), most_work_(work), last_observed_(now) {
  const double seconds = std::max(Seconds(took), kShortestSeconds);
  const double per_byte = seconds / static_cast<double>(work);
  cost_ = {kFirstFixedShare * seconds, (1 - kFirstFixedShare) * per_byte};
  AddUncertainty(cost_, kMostSpeedDrift);
  AddUncertainty({seconds, -per_byte}, kFirstShareError);
}

void CostModel::Observe(int64_t work, Duration took, TimePoint now) {
  const auto bytes = static_cast<double>(work);
  const double seconds = std::max(Seconds(took), kShortestSeconds);
  const double expected = cost_[0] + cost_[1] * bytes;
  const double idle = std::max(Seconds(now - last_observed_) - seconds, 0.0);
  last_observed_ = now;
  least_work_ = std::min(least_work_, work);
  most_work_ = std::max(most_work_, work);
  spread_ += (std::min(std::abs(std::log(seconds / expected)), 1.0) - spread_) / 8;

  AddUncertainty(cost_, std::min(kSpeedDriftPerBatch + kSpeedDriftPerRootSecond * std::sqrt(idle),
                                 kMostSpeedDrift));
  AddUncertainty({expected, -expected / bytes}, kShareDriftPerBatch);
  const Pair lean = {covariance_[0][0] + covariance_[0][1] * bytes,
                     covariance_[1][0] + covariance_[1][1] * bytes};
  const double variance = lean[0] + lean[1] * bytes + std::pow(kNoise * expected, 2);
  const double most_error = kOutlierDeviations * std::sqrt(variance);

  // Noise never makes a batch fast, so a fast outlier needs no confirmation.
  const double ratio = seconds / expected;
  const bool is_slow = seconds - expected > most_error;
  if ((is_slow && surprise_ > 0) || expected - seconds > most_error) {
    const double scale = is_slow ? std::min(ratio, surprise_) : ratio;
    for (int i = 0; i < 2; ++i) {
      cost_[i] *= scale;
      for (double& entry : covariance_[i]) entry *= scale * scale;
    }
    surprise_ = 0;
    return;
  }

  const double error = is_slow ? std::sqrt(variance) : seconds - expected;
  for (int i = 0; i < 2; ++i) {
    cost_[i] += lean[i] / variance * error;
    for (int j = 0; j < 2; ++j) covariance_[i][j] -= lean[i] * lean[j] / variance;
  }
  // Keep both costs non-negative without changing their total.
  const double total = std::max(cost_[0] + cost_[1] * bytes, std::min(seconds, expected));
  cost_[0] = std::clamp(cost_[0], 0.0, total * 0.999);
  cost_[1] = (total - cost_[0]) / bytes;
  surprise_ = is_slow ? seconds / total : 0;
}

Duration CostModel::AtLeast(int64_t work) const {
  const int64_t known = std::clamp(work, least_work_, most_work_);
  return Scaled(Expected(known), std::min(Ratio(work, known), 1.0) / (1 + 2 * spread_));
}

Duration CostModel::Likely(int64_t work) const {
  const int64_t known = std::clamp(work, least_work_, most_work_);
  return Scaled(Expected(known), std::max(Ratio(work, known), 1.0) * (1 + 2.5 * spread_));
}

Duration CostModel::AtMost(int64_t work) const {
  // Attention and the like grow faster than their input.
  return Scaled(Likely(work), std::clamp(std::sqrt(Ratio(work, most_work_)), 1.0, 4.0));
}

void CostModel::AddUncertainty(const Pair& direction, double share) {
  for (int i = 0; i < 2; ++i) {
    for (int j = 0; j < 2; ++j) covariance_[i][j] += direction[i] * direction[j] * share * share;
  }
}

}  // namespace inferry
