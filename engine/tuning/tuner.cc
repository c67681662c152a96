#include "engine/tuning/tuner.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "engine/base/status_macros.h"
#include "engine/kernels/family.h"
#include "engine/tuning/checked_session.h"
#include "engine/tuning/profile.h"

namespace inferry {
namespace {

// A time ratio must be below these, since a smaller gain may be noise.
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

  // Turns row tiling off, so that each layer is a launch with its own time.
  absl::StatusOr<std::vector<int>> FastestCandidates(Tuning tuning) const {
    tuning.cache_percent = 0;
    ASSIGN_OR_RETURN(Contender usual, Start(tuning));
    const std::vector<int>& candidates = usual.session->candidates();
    std::vector<int> choices(candidates.size());
    std::vector<double> least(candidates.size(), kLayerRatio);
    for (int candidate = 1; !candidates.empty() && candidate < std::ranges::max(candidates);
         ++candidate) {
      tuning.choices.assign(candidates.size(), candidate);
      absl::StatusOr<Contender> other = Start(tuning);
      if (!other.ok()) continue;
      std::map<int, std::vector<double>> ratios;
      for (int round = 0; round < rounds_; ++round) {
        ASSIGN_OR_RETURN(const std::vector<int64_t> usual_ns, TimeNodes(usual));
        ASSIGN_OR_RETURN(const std::vector<int64_t> other_ns, TimeNodes(*other));
        for (int node = 0; node < std::ssize(candidates); ++node) {
          if (candidate < candidates[node] && usual_ns[node] > 0)
            ratios[node].push_back(Ratio(other_ns[node], usual_ns[node]));
        }
      }
      for (const auto& [node, list] : ratios) {
        const double ratio = Quantile(list, 0.5);
        if (ratio < least[node]) least[node] = ratio, choices[node] = candidate;
      }
    }
    return choices;
  }

  // The whole model's time with `tuning` over that with `base`. Returns 1 if the driver refuses it.
  absl::StatusOr<double> Compare(const Tuning& tuning, const Tuning& base) const {
    if (tuning == base) return 1.0;
    ASSIGN_OR_RETURN(Contender first, Start(base));
    absl::StatusOr<Contender> second = Start(tuning);
    if (!second.ok()) return 1.0;
    std::vector<double> ratios;
    for (int round = 0; round < rounds_; ++round) {
      ASSIGN_OR_RETURN(const int64_t base_ns, TimeWarm(first));
      ASSIGN_OR_RETURN(const int64_t ns, TimeWarm(*second));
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

  // These two run twice, since the other contender has evicted the caches.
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
  ASSIGN_OR_RETURN(std::unique_ptr<Session> checked, CreateCheckedSession(device, model, {}));
  const Tuning usual = checked->tuning();
  checked.reset();
  Tuning best = usual;
  const auto consider = [&]<typename T>(T Tuning::*setting, const T& value) -> absl::Status {
    Tuning tuning = best;
    tuning.*setting = value;
    ASSIGN_OR_RETURN(const double ratio, tuner.Compare(tuning, best));
    if (ratio < kModelRatio) best = tuning;
    return absl::OkStatus();
  };
  const DeviceInfo& info = device.info();
  const KernelOptions& asked = model.kernels;
  const bool chains_steps = CpuTarget(info).chains_steps;
  // Some CPU drivers vectorize across work-items. On PoCL the GPU backend never wins.
  if (asked.family == Family::kAuto && !chains_steps && !ChooseGpuTarget(info, asked, best))
    RETURN_IF_ERROR(consider(&Tuning::family, Family::kGrid));
  const std::optional<GpuTarget> gpu = ChooseGpuTarget(info, asked, best);
  if (gpu && asked.storage == StorageKind::kAuto && usual.storage == StorageKind::kAuto &&
      info.max_image_width > 0) {
    RETURN_IF_ERROR(
        consider(&Tuning::storage, gpu->uses_images ? StorageKind::kBuffer : StorageKind::kImage));
  }
  for (const int size : {16, 32, 64, 128, 256}) {
    if (gpu && asked.work_group_size == 0 && size != gpu->group_size &&
        size <= info.max_work_group_size)
      RETURN_IF_ERROR(consider(&Tuning::work_group_size, size));
  }
  ASSIGN_OR_RETURN(const std::vector<int> choices, tuner.FastestCandidates(best));
  if (std::ranges::count(choices, 0) < std::ssize(choices))
    RETURN_IF_ERROR(consider(&Tuning::choices, choices));
  for (const int percent : {0, 50, 200, 400}) {
    if (!gpu && chains_steps && usual.cache_percent > 0)
      RETURN_IF_ERROR(consider(&Tuning::cache_percent, percent));
  }
  ASSIGN_OR_RETURN(const double ratio, tuner.Compare(best, usual));
  return ratio < 1 ? TuningResult{best, ratio} : TuningResult();
}

}  // namespace inferry
