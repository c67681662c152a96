#include "scheduler/loading/deployment.h"

#include <algorithm>
#include <string>
#include <utility>

#include "engine/base/status_macros.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

// Hugging Face's exports look their masks up by row number, which hides their batch axis. Their
// requests are still separate items, and gain by sharing a batch if that changes no answer.
void FitQueueToSignature(const Signature& signature, QueueOptions& queue) {
  if (signature.fixed_rows > 1) queue.max_batch_items = signature.fixed_rows;
  if (signature.batched) return;
  const Shape& first = signature.inputs[0].shape;
  const bool takes_sequences = Rank(first) >= 2 && first[0] == kDynamic && first[1] == kDynamic;
  if (!takes_sequences || signature.is_data_dependent || queue.padding == PaddingMode::kZeros)
    queue.max_batch_items = 1;
  queue.batch_sizes.clear();
}

}  // namespace

Deployment::Deployment(HostedModel model, const std::vector<int>& devices)
    : model_(std::move(model)) {
  for (const int device : devices) sites_.push_back({device});
}

bool Deployment::OnCompiled(int number, absl::StatusOr<CompiledModel> result, Workers workers) {
  const bool is_first = result.ok() && !is_compiled_;
  if (is_first) {
    is_compiled_ = true;
    model_.signature = std::move(result->signature);
    model_.external = std::move(result->external);
    model_.metadata = std::move(result->metadata);
    FitQueueToSignature(model_.signature, model_.queue);
  }
  bool has_others = false;
  for (Site& site : sites_) {
    const bool is_meant = workers[site.device]->spec().number == number;
    if (is_meant) site.compilation = result.status();
    if (is_first) site.report.device_bytes = result->report.device_bytes;
    if (result.ok() && is_meant) site.report = result->report;
    has_others |= !is_meant;
  }
  if (!result.ok() && has_others && state_ != ModelState::kDraining) {
    spdlog::warn("device {} cannot run model {}: {}", number, model_.name,
                 std::string(result.status().message()));
  }
  return is_first;
}

void Deployment::HandOver(Site& site, Workers workers) {
  // A device that was down compiles for itself when it is back.
  if (site.is_handed_over || !is_compiled_ || !site.compilation ||
      !(site.compilation->ok() || absl::IsUnavailable(*site.compilation)))
    return;
  const auto sharers = std::ranges::count_if(sites_, [&](const Site& other) {
    return workers[other.device]->spec().info.shares_host_memory;
  });
  DeviceWorker& worker = *workers[site.device];
  const absl::Status status = worker.AddModel(model_, site.report, sharers);
  site.is_handed_over = status.ok();
  if (status.ok()) return;
  site.compilation = Annotate(status, absl::StrCat("device ", worker.spec().label));
  if (!std::exchange(site.had_no_room, true) && sites_.size() > 1)
    spdlog::warn("model {}: {}", model_.name, std::string(site.compilation->message()));
}

void Deployment::OnMemoryFreed() {
  for (Site& site : sites_) {
    if (site.had_no_room) site.compilation = absl::OkStatus();
  }
}

void Deployment::TakeBack(Workers workers) {
  bool is_gone = true;
  for (const Site& site : sites_)
    is_gone &= workers[site.device]->RemoveModel(model_.id) && site.compilation;
  if (is_gone) state_ = ModelState::kUnloaded;
}

TimePoint Deployment::Review(Workers workers, Duration restart_wait, TimePoint now) {
  if (state_ == ModelState::kDraining) TakeBack(workers);
  if (state_ != ModelState::kLoading && state_ != ModelState::kReady) return kNever;
  std::vector<LoadState> states;
  for (Site& site : sites_) {
    HandOver(site, workers);
    const absl::Status compilation = site.compilation.value_or(absl::OkStatus());
    states.push_back(site.is_handed_over ? workers[site.device]->LoadStateOf(model_.id)
                                         : LoadState{false, compilation, !compilation.ok()});
  }
  is_settled_ |= std::ranges::all_of(states, [](const LoadState& state) {
    return state.loaded || state.given_up || state.stands_by;
  });
  stands_by_ = std::ranges::any_of(states, &LoadState::stands_by);
  failure_ = absl::OkStatus();
  if (stands_by_ || std::ranges::any_of(states, &LoadState::loaded)) {
    state_ = ModelState::kReady;
    outage_start_.reset();
    return kNever;
  }

  if (state_ == ModelState::kLoading) {
    if (std::ranges::all_of(states, &LoadState::given_up)) {
      state_ = ModelState::kFailed;
      failure_ = states[0].trouble;
    }
    return kNever;
  }

  // Requests wait indefinitely for a slow restart, but only `restart_wait` for one that fails.
  const TimePoint patience_ends = outage_start_.emplace(outage_start_.value_or(now)) + restart_wait;
  if (now < patience_ends) return patience_ends;
  absl::Status trouble;
  for (size_t i = 0; i < sites_.size(); ++i) {
    if (!sites_[i].is_handed_over) continue;
    if (states[i].trouble.ok()) return kNever;
    trouble.Update(states[i].trouble);
  }
  failure_ = absl::UnavailableError(trouble.message());
  return kNever;
}

}  // namespace inferry
