#include "engine/memory/arena_planner.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"

namespace inferry {
namespace {

struct PlacedBlock {
  Lifetime lifetime;
  size_t offset;
};

// Best fit: the tightest gap among `blocks`, which are sorted by offset, else after the last.
std::optional<size_t> FindOffset(absl::Span<const PlacedBlock> blocks, const Lifetime& wanted,
                                 size_t capacity) {
  std::optional<size_t> best;
  size_t best_gap = 0;
  size_t free_from = 0;
  for (const auto& [other, offset] : blocks) {
    if (other.last_step < wanted.first_step || other.first_step > wanted.last_step) continue;
    if (offset >= free_from + wanted.bytes && (!best || offset - free_from < best_gap)) {
      best = free_from;
      best_gap = offset - free_from;
    }
    free_from = std::max(free_from, offset + other.bytes);
  }
  if (!best && wanted.bytes <= capacity - free_from) return free_from;
  return best;
}

// The blocks of one buffer. A short lifetime is compared only with those near it in time, to avoid
// quadratic time on deep graphs.
class PlacedBlocks {
 public:
  void Add(const PlacedBlock& block) {
    all_.blocks.push_back(block);
    const int last = block.lifetime.last_step / kPeriod;
    if (last >= std::ssize(periods_)) periods_.resize(last + 1);
    for (int i = std::max(block.lifetime.first_step / kPeriod - 1, 0); i <= last; ++i)
      periods_[i].blocks.push_back(block);
  }

  // Sorted by offset. Includes all blocks that are live during `lifetime`.
  absl::Span<const PlacedBlock> Near(const Lifetime& lifetime) {
    const int first = lifetime.first_step / kPeriod;
    if (first >= std::ssize(periods_)) return {};
    return (lifetime.last_step / kPeriod <= first + 1 ? periods_[first] : all_).Sorted();
  }

 private:
  static constexpr int kPeriod = 64;  // In steps.

  struct List {
    absl::Span<const PlacedBlock> Sorted() {
      const auto added = blocks.begin() + std::exchange(sorted, std::ssize(blocks));
      std::ranges::sort(added, blocks.end(), {}, &PlacedBlock::offset);
      std::ranges::inplace_merge(blocks, added, {}, &PlacedBlock::offset);
      return blocks;
    }

    std::vector<PlacedBlock> blocks;
    ptrdiff_t sorted = 0;
  };

  List all_;
  std::vector<List> periods_;  // By period, the blocks live in it or the next.
};

uint64_t MostInUse(absl::Span<const Lifetime> lifetimes) {
  std::map<int, int64_t> changes;
  for (const Lifetime& lifetime : lifetimes) {
    changes[lifetime.first_step] += static_cast<int64_t>(lifetime.bytes);
    changes[lifetime.last_step + 1] -= static_cast<int64_t>(lifetime.bytes);
  }
  int64_t in_use = 0;
  int64_t most = 0;
  for (const auto& [step, change] : changes) most = std::max(most, in_use += change);
  return most;
}

ArenaPlan PlaceInOrder(absl::Span<const Lifetime> lifetimes, const std::vector<size_t>& order,
                       size_t max_buffer_bytes) {
  ArenaPlan plan{.places = std::vector<ArenaPlace>(lifetimes.size())};
  std::vector<PlacedBlocks> buffers;
  for (const size_t i : order) {
    const Lifetime& lifetime = lifetimes[i];
    for (int buffer = 0;; ++buffer) {
      if (buffer == std::ssize(buffers)) {
        buffers.emplace_back();
        plan.buffer_bytes.push_back(0);
      }
      const std::optional<size_t> offset =
          FindOffset(buffers[buffer].Near(lifetime), lifetime, max_buffer_bytes);
      if (!offset) continue;
      buffers[buffer].Add({lifetime, *offset});
      plan.places[i] = {buffer, *offset};
      plan.buffer_bytes[buffer] = std::max(plan.buffer_bytes[buffer], *offset + lifetime.bytes);
      break;
    }
    plan.unshared_bytes += lifetime.bytes;
  }
  for (const size_t bytes : plan.buffer_bytes) plan.planned_bytes += bytes;
  return plan;
}

}  // namespace

// Largest first usually reaches the lower bound. Where it does not, the blocks that stick out above
// the bound go first in the next round.
absl::StatusOr<ArenaPlan> PlanArena(absl::Span<const Lifetime> lifetimes, size_t max_buffer_bytes) {
  std::vector<size_t> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](size_t i) { return lifetimes[i].bytes; });
  if (!order.empty() && lifetimes[order[0]].bytes > max_buffer_bytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat("a tensor needs ", lifetimes[order[0]].bytes,
                     " bytes and the device's buffers hold at most ", max_buffer_bytes,
                     "; send fewer or smaller items"));
  }
  constexpr int kMostRounds = 24;
  const uint64_t lower_bound = MostInUse(lifetimes);
  ArenaPlan plan = PlaceInOrder(lifetimes, order, max_buffer_bytes);
  ArenaPlan best = plan;
  for (int round = 1; round < kMostRounds && best.planned_bytes > lower_bound + lower_bound / 100;
       ++round) {
    std::stable_partition(order.begin(), order.end(), [&](size_t i) {
      return plan.places[i].offset + lifetimes[i].bytes > lower_bound;
    });
    plan = PlaceInOrder(lifetimes, order, max_buffer_bytes);
    if (plan.planned_bytes < best.planned_bytes) best = plan;
  }
  best.lower_bound_bytes = lower_bound;
  return best;
}

}  // namespace inferry
