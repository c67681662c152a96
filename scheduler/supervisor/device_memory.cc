// The part of DeviceWorker that accounts for memory: its models', and its batches'.

#include <algorithm>
#include <utility>

#include "engine/base/host_limits.h"
#include "engine/base/status_macros.h"
#include "scheduler/supervisor/device_worker.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

// A worker's program and its driver, with no model.
constexpr uint64_t kWorkerBytes = uint64_t{40} << 20;
constexpr int64_t kSurplusShare = 8;

}  // namespace

MemoryBudget DeviceWorker::Budget() const {
  const MemoryLedger& ledger = *options_.memory;
  const int64_t for_models = std::max<int64_t>(ledger.limit() - 2 * ledger.reserve(), 0);
  return {.configured = options_.memory_budget,
          .used = std::max(memory_bytes_ - arena_bytes_, loads_.bytes()),
          .free_on_host = FreeHostMemory() / sharers_,
          .host_share = static_cast<uint64_t>(for_models / sharers_)};
}

absl::Status DeviceWorker::AddModel(const HostedModel& model, const LoadReport& report,
                                    int64_t sharers) {
  sharers_ = std::max<int64_t>(sharers, 1);
  MemoryBudget budget = Budget();
  const absl::Status room = budget.Check(spec_.info, report.device_bytes);
  if (!options_.residency.unloads()) RETURN_IF_ERROR(room);
  budget.free_on_host += std::exchange(budget.used, 0);
  if (!room.ok()) RETURN_IF_ERROR(budget.Check(spec_.info, report.device_bytes));
  const bool is_resident = room.ok() && !options_.residency.on_demand;
  loads_.Add(model, report);
  loads_[model.id].is_resident = is_resident;
  loads_.SetStandby(model.id, !is_resident, spec_.label);
  residency_.Add(model.id, report.device_bytes, is_resident, Clock::now());
  return absl::OkStatus();
}

TimePoint DeviceWorker::ReviewResidency() {
  if (!options_.residency.unloads()) return kNever;
  const auto is_awaited = [&](int model) {
    // One that is still on its way out comes back at the next review.
    if (!loads_[model].is_resident)
      return !loads_[model].state.loaded && listener_.IsAwaited(model);
    return listener_.IsAwaited(model) || std::ranges::any_of(pending_, [&](const Pending& pending) {
             return pending.model == model && !pending.batch.is_probe;
           });
  };
  const auto is_settled = [&](int model) {
    return loads_[model].state.loaded ||
           (loads_[model].state.given_up && !loads_.UnfinishedSince(model));
  };
  const Residency::Changes changes =
      residency_.Review(Budget().Limit(spec_.info).first, is_awaited, is_settled, Clock::now());
  for (const int model : changes.unload) {
    spdlog::info("device {} unloads model {} until its next request", spec_.label,
                 loads_[model].model->name);
    loads_[model].is_resident = false;
    loads_.SetStandby(model, !loads_[model].state.given_up, spec_.label);
    listener_.OnEvicted(index_, model);
  }
  for (const int model : changes.load) loads_[model].is_resident = true;
  return residency_.wake_time();
}

int64_t DeviceWorker::RecordMemory() {
  uint64_t bytes = kWorkerBytes;
  if (spec_.info.shares_host_memory)
    bytes += std::min<uint64_t>(memory_bytes_, options_.memory->limit());
  for (const SharedMemory& slot : slots_) bytes += slot.resident_bytes();
  const int64_t growth = static_cast<int64_t>(bytes) - resident_.bytes();
  if (growth != 0) resident_.Set(static_cast<int64_t>(bytes));
  return growth;
}

absl::StatusOr<MemoryClaim> DeviceWorker::ClaimRoom(const Batch& batch, int slot) const {
  const int64_t for_inputs = batch.work - static_cast<int64_t>(slots_[slot].resident_bytes());
  const int64_t needed = std::max<int64_t>(for_inputs, 0) + batch.wanted_bytes();
  MemoryClaim room(options_.memory, loads_[batch.model].model->name);
  RETURN_IF_ERROR(room.Resize(needed, "running the request"));
  // The surplus saves asking the worker first, wherever memory is ample.
  room.Resize(needed + options_.memory->spare() / kSurplusShare, "").IgnoreError();
  return room;
}

}  // namespace inferry
