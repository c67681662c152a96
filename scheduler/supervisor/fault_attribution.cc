#include "scheduler/supervisor/fault_attribution.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"

namespace inferry {

absl::Status GiveUpError(int workers_lost, const WorkerLoss& last) {
  return absl::InternalError(absl::StrCat(workers_lost, " workers were lost on it; the last time, ",
                                          last.reason.message()));
}

std::vector<Refusal> AttributeFault(Batch& batch, int device, const WorkerLoss& loss) {
  static std::atomic<uint64_t> next_group = 1;
  const uint64_t first_group = next_group.fetch_add(2);
  const size_t count = batch.requests.size();
  for (size_t i = 0; i < count; ++i) {
    FaultHistory& fault_history = batch.requests[i]->fault_history;
    fault_history.devices.push_back(device);
    fault_history.group = first_group + (2 * i < count ? 0 : 1);
    // A shared batch does not identify the culprit, so its losses do not add up.
    fault_history.fault_score = count == 1
                                    ? fault_history.fault_score + loss.fault_score()
                                    : std::max(fault_history.fault_score, loss.fault_score());
  }
  std::vector<Refusal> convicted;
  if (const FaultHistory& fault_history = batch.requests[0]->fault_history;
      fault_history.fault_score >= WorkerLoss::kScoreToGiveUp) {
    const absl::Status verdict = GiveUpError(static_cast<int>(fault_history.devices.size()), loss);
    convicted.push_back(
        {std::move(batch.requests[0]), Annotate(verdict, "the request was given up")});
    batch.requests.erase(batch.requests.begin());
  }
  return convicted;
}

}  // namespace inferry
