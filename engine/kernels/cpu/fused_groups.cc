#include "engine/kernels/cpu/fused_groups.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace inferry {
namespace {

// Costs in vector operations, of which a core does about two a cycle.
constexpr double kSpilledByte = 0.12;  // Each way, to or from the next cache level.
constexpr double kMovedByte = 0.08;    // Within the core's own cache.
constexpr double kCall = 400;
constexpr double kBarrierCost = 2000;  // Per core, after each step.
constexpr double kPixelsWastedInRowTile = 1.5;
// The share of the cache that a row tile may fill. Sets fill unevenly, so not all is usable.
constexpr double kCacheShare = 0.7;

// A fused group that grows towards the model's input, with its estimated gain.
class Candidate {
 public:
  Candidate(absl::Span<const RowStage> stages, int end, int64_t items, int64_t cores,
            int64_t cache_bytes)
      : stages_(stages),
        group_{end, end, 1},
        cores_(cores),
        items_(items),
        cache_bytes_(static_cast<double>(cache_bytes)) {
    cuts_.fill({kNever, 0, kNever});
  }

  // Adds the previous stage. Returns false once no larger group can work.
  bool Grow() {
    if (group_.first == 0 || group_.end - group_.first == kLargestGroup) return false;
    const RowStage& stage = stages_[--group_.first];
    if (stage.rows == 0) return false;
    Cut& cut = CutOf(group_.first);
    const bool is_read_inside = cut.kept != kNever;
    cut.end = std::max(cut.end, stage.rows / 2);
    cut.first = std::min(cut.first, cut.end);
    for (const RowStage::Source& source : stage.sources) {
      if (group_.end - source.stage > kLargestGroup) continue;
      const RowRange needed = RowsNeeded(stages_, source, {cut.first, cut.end});
      Cut& above = CutOf(source.stage);
      above.first = std::min(above.first, needed.first);
      above.end = std::max(above.end, needed.end);
      above.kept = std::min(above.kept, RowsNeeded(stages_, source, {cut.end, cut.end + 1}).first);
    }

    const auto rows = static_cast<double>(stage.rows);
    const auto bytes = static_cast<double>(stage.root_bytes);
    const double row_cost = static_cast<double>(stage.cost) / rows;
    const double kept_bytes =
        static_cast<double>(std::max<int64_t>(cut.end - cut.kept, 0)) * bytes / rows;
    if (stage.cost > 0) {
      fewest_rows_ = std::min(fewest_rows_, stage.rows);
      fixed_bytes_ += static_cast<double>(stage.constant_bytes) + kept_bytes;
      row_tile_cost_ += kCall + kMovedByte * kept_bytes +
                        kPixelsWastedInRowTile * row_cost / static_cast<double>(stage.width);
      cut_cost_ += static_cast<double>(cut.end - cut.first) * row_cost;
      if (cores_ > 1)
        saved_ += kBarrierCost * static_cast<double>(cores_) / static_cast<double>(items_);
      if (kept_bytes > 0) lasting_bytes_ += bytes;
      passing_bytes_ = std::max(passing_bytes_, kept_bytes > 0 ? 0 : bytes);
    }
    if (is_read_inside && stage.first_user == group_.first)
      saved_ += Spilled(bytes) * kSpilledByte * (StaysInside(stage, group_) ? 2 : 1);
    return fixed_bytes_ < cache_bytes_;
  }

  // Also sets the number of row tiles.
  double Gain() {
    const int64_t sharers = items_ % cores_ == 0 ? 1 : cores_;
    const double flowing =
        lasting_bytes_ + passing_bytes_ +
        static_cast<double>(stages_[group_.first].input_bytes + stages_[group_.end - 1].root_bytes);
    const double room = std::max(kCacheShare * cache_bytes_ - fixed_bytes_, 1.0);
    group_.row_tiles =
        std::min(RoundUp(static_cast<int64_t>(std::ceil(flowing / room)), sharers), fewest_rows_);
    if (group_.end - group_.first < 2 || group_.row_tiles < sharers) return 0;
    const auto row_tiles = static_cast<double>(group_.row_tiles);
    const double fullness = (fixed_bytes_ + flowing / row_tiles) / cache_bytes_;
    const double share_in_cache = std::clamp(1 + kCacheShare - fullness, 0.0, 1.0);
    // Each core but the first starts at a cut, and about one more cut comes from work stealing.
    const double cuts = sharers > 1 ? static_cast<double>(cores_) / static_cast<double>(items_) : 0;
    return saved_ * share_in_cache - row_tiles * row_tile_cost_ - cuts * cut_cost_;
  }

  const FusedGroup& group() const { return group_; }

 private:
  static constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

  // A stage's rows when the group is halfway through the image.
  struct Cut {
    int64_t first;  // The first row that a core starting here must recompute.
    int64_t end;    // The end of the finished rows.
    int64_t kept;   // The first row still needed.
  };

  Cut& CutOf(int stage) { return cuts_[group_.end - 1 - stage]; }

  // How much of a tensor would leave the cache between a layer and the next.
  double Spilled(double bytes) const {
    const double per_core = bytes * static_cast<double>(items_) / static_cast<double>(cores_);
    return bytes * std::clamp(2 * per_core / cache_bytes_ - 0.5, 0.0, 1.0);
  }

  absl::Span<const RowStage> stages_;
  FusedGroup group_;
  int64_t cores_;
  int64_t items_;
  double cache_bytes_;
  std::array<Cut, kLargestGroup> cuts_;

  int64_t fewest_rows_ = kNever;
  double fixed_bytes_ = 0;    // Weights, and rows kept between row tiles.
  double lasting_bytes_ = 0;  // Of the tensors that have such rows.
  double passing_bytes_ = 0;  // Of the largest other one, as those share memory.
  double saved_ = 0;
  double row_tile_cost_ = 0;
  double cut_cost_ = 0;
};

}  // namespace

std::vector<FusedGroup> ChooseFusedGroups(absl::Span<const RowStage> stages, int64_t items,
                                          int64_t cores, int64_t cache_bytes) {
  // Dynamic programming: for each prefix of the stages, the best gain and its last group.
  std::vector<double> gains(stages.size() + 1);
  std::vector<FusedGroup> last(stages.size() + 1);
  for (int end = 1; end <= std::ssize(stages); ++end) {
    gains[end] = gains[end - 1];
    last[end] = {end - 1, end, 0};
    for (Candidate candidate(stages, end, items, cores, cache_bytes); candidate.Grow();) {
      const double gain = candidate.Gain();
      if (gain <= 0 || gains[candidate.group().first] + gain <= gains[end]) continue;
      gains[end] = gains[candidate.group().first] + gain;
      last[end] = candidate.group();
    }
  }
  std::vector<FusedGroup> groups;
  for (size_t end = stages.size(); end > 0; end = last[end].first) {
    if (last[end].row_tiles > 0) groups.push_back(last[end]);
  }
  std::ranges::reverse(groups);
  return groups;
}

}  // namespace inferry
