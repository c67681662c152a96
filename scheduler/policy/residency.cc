#include "scheduler/policy/residency.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace inferry {
namespace {

constexpr std::chrono::milliseconds kRecheck(50);
// Busy models that do not fit together take turns of this length, so that loading does not take all
// the time.
constexpr std::chrono::seconds kShortestStay(2);

}  // namespace

void Residency::Add(int model, uint64_t bytes, bool is_resident, TimePoint now) {
  models_.insert_or_assign(model, Tenant{bytes, is_resident, now});
}

void Residency::NoteLoad(int model, TimePoint now) {
  if (const auto found = models_.find(model); found != models_.end()) found->second.last_used = now;
}

void Residency::NoteUse(int model, TimePoint now) {
  if (const auto found = models_.find(model); found != models_.end()) {
    found->second.last_used = now;
    found->second.served_since = std::min(found->second.served_since, now);
  }
}

Residency::Changes Residency::Review(uint64_t capacity, absl::FunctionRef<bool(int)> is_awaited,
                                     absl::FunctionRef<bool(int)> is_settled, TimePoint now) {
  Changes changes;
  wake_time_ = kNever;
  if (!options_.unloads()) return changes;
  uint64_t used = 0;
  std::vector<int> wanted;
  std::vector<int> victims;
  for (auto& [model, tenant] : models_) {
    if (!tenant.is_resident) {
      if (is_awaited(model)) wanted.push_back(model);
      continue;
    }
    const bool is_busy = is_awaited(model);
    if (options_.idle_unload > Duration()) {
      const TimePoint idle_at = tenant.last_used + options_.idle_unload;
      if (idle_at <= now && !is_busy && is_settled(model)) {
        tenant.is_resident = false;
        changes.unload.push_back(model);
        continue;
      }
      wake_time_ = std::min(wake_time_, std::max(idle_at, now + kRecheck));
    }
    used += tenant.bytes;
    if (is_settled(model) && (!is_busy || tenant.served_since <= now - kShortestStay))
      victims.push_back(model);
  }
  const auto last_use = [&](int model) { return models_.at(model).last_used; };
  std::ranges::sort(wanted, {}, last_use);
  std::ranges::sort(victims, std::greater(), last_use);
  for (const int model : wanted) {
    Tenant& tenant = models_.at(model);
    uint64_t kept = used;
    auto first = victims.end();
    while (kept + tenant.bytes > capacity && first != victims.begin())
      kept -= models_.at(*--first).bytes;
    // Later ones wait too, or a large model might never get its turn.
    if (kept + tenant.bytes > capacity && kept > 0) {
      wake_time_ = now + kRecheck;
      break;
    }
    for (auto victim = first; victim != victims.end(); ++victim) {
      models_.at(*victim).is_resident = false;
      changes.unload.push_back(*victim);
    }
    victims.erase(first, victims.end());
    tenant = {tenant.bytes, true, now};
    used = kept + tenant.bytes;
    changes.load.push_back(model);
  }
  return changes;
}

}  // namespace inferry
