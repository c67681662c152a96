#include "scheduler/supervisor/fault_attribution.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"

namespace inferry {

absl::Status Verdict(int workers_lost, const Loss& last) {
  return absl::InternalError(absl::StrCat(workers_lost, " workers were lost on it; the last time, ",
                                          last.reason.message()));
}

std::vector<Refusal> AttributeFault(Batch& batch, int device, const Loss& loss) {
  static std::atomic<uint64_t> next_group = 1;
  const uint64_t first_group = next_group.fetch_add(2);
  const size_t count = batch.requests.size();
  for (size_t i = 0; i < count; ++i) {
    Suspicion& suspicion = batch.requests[i]->suspicion;
    suspicion.devices.push_back(device);
    suspicion.group = first_group + (2 * i < count ? 0 : 1);
    // A shared batch does not identify the culprit, so its losses do not add up.
    suspicion.fault_score = count == 1 ? suspicion.fault_score + loss.fault_score()
                                       : std::max(suspicion.fault_score, loss.fault_score());
  }
  std::vector<Refusal> convicted;
  if (const Suspicion& suspicion = batch.requests[0]->suspicion;
      suspicion.fault_score >= Loss::kScoreToGiveUp) {
    const absl::Status verdict = Verdict(static_cast<int>(suspicion.devices.size()), loss);
    convicted.push_back(
        {std::move(batch.requests[0]), Annotate(verdict, "the request was given up")});
    batch.requests.erase(batch.requests.begin());
  }
  return convicted;
}

}  // namespace inferry
