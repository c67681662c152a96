#include "engine/session/tuner.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "engine/core/status_macros.h"
#include "engine/session/profile.h"

namespace inferry {
namespace {

// Below these, a gain may be noise.
constexpr double kLayerRatio = 0.96;
constexpr double kModelRatio = 0.99;

struct Contender {
  std::unique_ptr<Session> session;
  Rehearsal rehearsal;
};

double Ratio(int64_t ns, int64_t other_ns) {
  return static_cast<double>(ns) / static_cast<double>(std::max<int64_t>(other_ns, 1));
}

class Tuner {
 public:
  Tuner(Device& device, const Model& model, const BatchShape& batch, int rounds)
      : device_(device), model_(model), batch_(batch), rounds_(rounds) {}

  // Without bands, each layer is a launch with a time of its own.
  absl::StatusOr<std::vector<int>> FastestWays() const {
    ASSIGN_OR_RETURN(Contender usual, Start({.cache_percent = 0}));
    const std::vector<int>& ways = usual.session->ways();
    std::vector<int> choices(ways.size());
    std::vector<double> least(ways.size(), kLayerRatio);
    for (int way = 1; !ways.empty() && way < std::ranges::max(ways); ++way) {
      ASSIGN_OR_RETURN(Contender other, Start({std::vector<int>(ways.size(), way), 0}));
      std::map<int, std::vector<double>> ratios;
      for (int round = 0; round < rounds_; ++round) {
        ASSIGN_OR_RETURN(const std::vector<int64_t> usual_ns, TimeNodes(usual));
        ASSIGN_OR_RETURN(const std::vector<int64_t> other_ns, TimeNodes(other));
        for (int node = 0; node < std::ssize(ways); ++node) {
          if (way < ways[node] && usual_ns[node] > 0)
            ratios[node].push_back(Ratio(other_ns[node], usual_ns[node]));
        }
      }
      for (const auto& [node, list] : ratios) {
        const double ratio = Quantile(list, 0.5);
        if (ratio < least[node]) least[node] = ratio, choices[node] = way;
      }
    }
    return choices;
  }

  // The whole model's time with `tuning` over that with `base`.
  absl::StatusOr<double> Compare(const Tuning& tuning, const Tuning& base) const {
    if (tuning == base) return 1.0;
    ASSIGN_OR_RETURN(Contender first, Start(base));
    ASSIGN_OR_RETURN(Contender second, Start(tuning));
    std::vector<double> ratios;
    for (int round = 0; round < rounds_; ++round) {
      ASSIGN_OR_RETURN(const int64_t base_ns, TimeWarm(first));
      ASSIGN_OR_RETURN(const int64_t ns, TimeWarm(second));
      ratios.push_back(Ratio(ns, base_ns));
    }
    return Quantile(ratios, 0.5);
  }

 private:
  absl::StatusOr<Contender> Start(const Tuning& tuning) const {
    ASSIGN_OR_RETURN(std::unique_ptr<Session> session, Session::Create(device_, model_, tuning));
    ASSIGN_OR_RETURN(Rehearsal rehearsal, Rehearsal::Create(device_, *session, batch_));
    return Contender{std::move(session), std::move(rehearsal)};
  }

  // These two run twice, since the other contender has had the caches.
  static absl::StatusOr<int64_t> TimeWarm(Contender& contender) {
    RETURN_IF_ERROR(contender.rehearsal.Run().status());
    ASSIGN_OR_RETURN(const Rehearsal::Sample sample, contender.rehearsal.Run());
    return sample.total_ns;
  }

  absl::StatusOr<std::vector<int64_t>> TimeNodes(Contender& contender) const {
    RETURN_IF_ERROR(contender.rehearsal.Run().status());
    ASSIGN_OR_RETURN(const std::vector<int64_t> times, contender.rehearsal.TimeLaunches());
    std::vector<int64_t> by_node(model_.graph.nodes.size());
    for (size_t i = 0; i < times.size(); ++i)
      by_node[contender.rehearsal.plan().launches[i].nodes[0]] = times[i];
    return by_node;
  }

  Device& device_;
  const Model& model_;
  const BatchShape& batch_;
  int rounds_;
};

}  // namespace

absl::StatusOr<TuningResult> Tune(Device& device, const Model& model, const BatchShape& batch,
                                  int rounds) {
  const Tuner tuner(device, model, batch, rounds);
  Tuning best;
  const auto consider = [&](const Tuning& tuning) -> absl::Status {
    ASSIGN_OR_RETURN(const double ratio, tuner.Compare(tuning, best));
    if (ratio < kModelRatio) best = tuning;
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(const std::vector<int> choices, tuner.FastestWays());
  if (std::ranges::count(choices, 0) < std::ssize(choices)) RETURN_IF_ERROR(consider({choices}));
  for (const int percent : {0, 50, 200, 400}) {
    if (WideTarget(device.info()).chains_steps) RETURN_IF_ERROR(consider({best.choices, percent}));
  }
  ASSIGN_OR_RETURN(const double ratio, tuner.Compare(best, {}));
  return ratio < 1 ? TuningResult{best, ratio} : TuningResult();
}

}  // namespace inferry
