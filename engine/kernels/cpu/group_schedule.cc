#include "engine/kernels/cpu/group_schedule.h"

#include <algorithm>
#include <utility>

#include "engine/base/status_macros.h"
#include "engine/kernels/cpu/runner.h"

namespace inferry {
namespace {

constexpr int64_t kStripsPerCore = 8;

// Indexed by stage of the group.
using Rows = std::vector<int64_t>;

// The state between two row tiles.
struct Boundary {
  Rows done;
  Rows kept;   // The first row that later row tiles read, at most `done`.
  Rows fresh;  // The first row to compute for a core that starts here.
};

// The memory for the rows of a tensor that exist at one time.
struct RowTile {
  std::vector<int> writers;
  int64_t row_bytes;
  int64_t item_bytes;
  Lifetime lifetime;
  int64_t offset = 0;

  int64_t First(const Rows& rows) const { return std::ranges::min(Select(rows, writers)); }
  int64_t End(const Rows& rows) const { return std::ranges::max(Select(rows, writers)); }
};

class Schedule {
 public:
  Schedule(absl::Span<const RowStage> stages, const FusedGroup& group, int64_t strips)
      : stages_(stages), group_(group), count_(group.end - group.first), strips_(strips) {
    for (int64_t row_tile = 0; row_tile <= group.row_tiles; ++row_tile)
      boundaries_.push_back(BoundaryBefore(row_tile));
  }

  void TakeMembers(std::vector<std::vector<Step>>& steps, int64_t items, Step& whole) {
    for (int i = 0; i < count_; ++i) {
      for (Step& step : std::exchange(steps[stage(i).node], {})) {
        members_.push_back({i, step.units / items});
        whole.members.push_back(std::move(step));
      }
    }
  }

  // Returns the scratch bytes.
  absl::StatusOr<size_t> PlaceRowTiles(MemoryPlan& plan) {
    for (int i = 0; i < count_; ++i) {
      const RowStage& writer = stage(i);
      if (!StaysInside(writer, group_)) continue;
      Location& location = plan.locations[writer.root];
      if (location.space != Location::Space::kRowTile) {
        location = {Location::Space::kRowTile, static_cast<int>(row_tiles_.size())};
        row_tiles_.push_back({.row_bytes = writer.root_bytes / writer.rows,
                              .item_bytes = writer.root_bytes,
                              .lifetime = {0, writer.first_user, writer.last_user}});
      }
      row_tiles_[location.buffer].writers.push_back(i);
    }
    std::vector<Lifetime> lifetimes;
    lifetimes.reserve(row_tiles_.size());
    for (const RowTile& row_tile : row_tiles_) lifetimes.push_back(LifetimeOf(row_tile));
    ASSIGN_OR_RETURN(const ArenaPlan arena, PlanArena(lifetimes, kMaxBufferBytes));
    for (size_t i = 0; i < row_tiles_.size(); ++i)
      row_tiles_[i].offset = static_cast<int64_t>(arena.places[i].offset);
    return arena.planned_bytes;
  }

  // The number of strips; for each, the first task of its warm-up and of its row tiles; the number
  // of tasks; and the tasks.
  Words Table() {
    Words table = {static_cast<int32_t>(strips_)};
    for (int64_t strip = 0; strip < strips_; ++strip) {
      table.push_back(TaskCount());
      const Boundary& start = boundaries_[FirstRowTile(strip)];
      Move(start.fresh, start.fresh, nullptr);
      Compute(start.fresh, start.done);
      Move(start.fresh, start.kept, &start.done);
      table.push_back(TaskCount());
      for (int64_t row_tile = FirstRowTile(strip); row_tile < FirstRowTile(strip + 1); ++row_tile) {
        const Boundary& before = boundaries_[row_tile];
        const Boundary& after = boundaries_[row_tile + 1];
        Compute(before.done, after.done);
        Move(before.kept, after.kept, &after.done);
      }
    }
    table.push_back(TaskCount());
    table.insert(table.end(), tasks_.begin(), tasks_.end());
    return table;
  }

 private:
  static constexpr size_t kTaskWords = 6;

  struct Member {
    int stage;
    int64_t item_units;
  };

  const RowStage& stage(int i) const { return stages_[group_.first + i]; }
  int64_t FirstRowTile(int64_t strip) const { return strip * group_.row_tiles / strips_; }
  int32_t TaskCount() const { return static_cast<int32_t>(tasks_.size() / kTaskWords); }

  // Calls `visit` with each stage of the group that stage `i` reads, and the rows that it needs.
  template <typename Visit>
  void ForSources(int i, RowRange rows, Visit visit) const {
    if (rows.first >= rows.end) return;
    for (const RowStage::Source& source : stage(i).sources) {
      if (source.stage >= group_.first)
        visit(source.stage - group_.first, RowsNeeded(stages_, source, rows));
    }
  }

  Boundary BoundaryBefore(int64_t row_tile) const {
    Rows done(count_);
    for (int i = count_ - 1; i >= 0; --i) {
      done[i] = std::max(done[i], stage(i).rows * row_tile / group_.row_tiles);
      ForSources(i, {0, done[i]},
                 [&](int from, RowRange rows) { done[from] = std::max(done[from], rows.end); });
    }
    Boundary boundary = {done, done, done};
    const auto lower = [](Rows& firsts) {
      return [&](int from, RowRange rows) { firsts[from] = std::min(firsts[from], rows.first); };
    };
    for (int i = count_ - 1; i >= 0; --i) {
      ForSources(i, {done[i], stage(i).rows}, lower(boundary.kept));
      ForSources(i, {boundary.fresh[i], stage(i).rows}, lower(boundary.fresh));
    }
    return boundary;
  }

  // A row tile with rows that outlast a boundary cannot share its memory.
  Lifetime LifetimeOf(const RowTile& row_tile) const {
    int64_t most_rows = 0;
    bool lasts = false;
    for (int64_t i = 0; i < group_.row_tiles; ++i) {
      const Boundary& before = boundaries_[i];
      most_rows =
          std::max(most_rows, row_tile.End(boundaries_[i + 1].done) - row_tile.First(before.kept));
      lasts |= row_tile.First(before.kept) < row_tile.End(before.done);
    }
    for (int64_t strip = 0; strip < strips_; ++strip) {
      const Boundary& start = boundaries_[FirstRowTile(strip)];
      most_rows = std::max(most_rows, row_tile.End(start.done) - row_tile.First(start.fresh));
    }
    const size_t bytes = RoundUp<size_t>(most_rows * row_tile.row_bytes, kTensorAlignment);
    return lasts ? Lifetime{bytes, group_.first, group_.end}
                 : Lifetime{bytes, row_tile.lifetime.first_step, row_tile.lifetime.last_step};
  }

  void AddTask(const std::array<int64_t, kTaskWords>& words) {
    for (const int64_t word : words) tasks_.push_back(static_cast<int32_t>(word));
  }

  void Compute(const Rows& first, const Rows& end) {
    for (int64_t member = 0; member < std::ssize(members_); ++member) {
      const auto [i, item_units] = members_[member];
      const int64_t row_units = item_units / stage(i).rows;
      if (first[i] < end[i])
        AddTask({member, item_units, first[i] * row_units, end[i] * row_units});
    }
  }

  // Moves each row tile's start from its row in `from` to that in `to`. Keeps rows up to `end`.
  void Move(const Rows& from, const Rows& to, const Rows* end) {
    for (int64_t i = 0; i < std::ssize(row_tiles_); ++i) {
      const RowTile& row_tile = row_tiles_[i];
      const int64_t first = row_tile.First(to);
      const int64_t distance = (first - row_tile.First(from)) * row_tile.row_bytes;
      if (distance == 0 && end != nullptr) continue;
      const int64_t bytes = end == nullptr ? 0 : (row_tile.End(*end) - first) * row_tile.row_bytes;
      AddTask({-1 - i, row_tile.item_bytes, row_tile.offset, distance, bytes,
               first * row_tile.row_bytes});
    }
  }

  absl::Span<const RowStage> stages_;
  FusedGroup group_;
  int count_;
  int64_t strips_;  // Runs of row tiles, which cores claim.
  std::vector<Boundary> boundaries_;
  std::vector<Member> members_;
  std::vector<RowTile> row_tiles_;
  Words tasks_;
};

}  // namespace

absl::StatusOr<Step> ScheduleGroup(absl::Span<const RowStage> stages, const FusedGroup& group,
                                   int64_t cores, std::vector<std::vector<Step>>& steps,
                                   MemoryPlan& plan) {
  const int64_t strips = cores == 1 ? 1 : std::min(group.row_tiles, kStripsPerCore * cores);
  Schedule schedule(stages, group, strips);
  Step step{kFusedGroupVariant, plan.items * strips, 0};
  schedule.TakeMembers(steps, plan.items, step);
  ASSIGN_OR_RETURN(step.scratch_bytes, schedule.PlaceRowTiles(plan));
  step.arguments.emplace_back(schedule.Table());
  return step;
}

}  // namespace inferry
