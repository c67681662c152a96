#include "scheduler/policy/residency.h"

#include <set>

#include "gmock/gmock.h"

namespace inferry {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TimePoint At(double seconds) { return TimePoint() + FromSeconds(100 + seconds); }

Residency::Changes Review(Residency& residency, double seconds, const std::set<int>& awaited) {
  return residency.Review(
      100, [&](int model) { return awaited.contains(model); }, [](int) { return true; },
      At(seconds));
}

TEST(Residency, AnIdleModelGoesAndComesBackOnDemand) {
  Residency residency({.idle_unload = std::chrono::seconds(10)});
  residency.Add(0, 40, true, At(0));
  residency.NoteUse(0, At(3));
  EXPECT_THAT(Review(residency, 12, {}).unload, IsEmpty());
  EXPECT_EQ(residency.wake_time(), At(13));
  EXPECT_THAT(Review(residency, 13, {}).unload, ElementsAre(0));
  EXPECT_EQ(residency.wake_time(), kNever);
  EXPECT_THAT(Review(residency, 20, {0}).load, ElementsAre(0));
}

TEST(Residency, TheLeastRecentlyUsedGivesWay) {
  Residency residency({.on_demand = true});
  for (const int model : {0, 1, 2}) residency.Add(model, 40, model < 2, At(0));
  residency.NoteUse(1, At(1));
  residency.NoteUse(0, At(2));
  const Residency::Changes changes = Review(residency, 3, {2});
  EXPECT_THAT(changes.unload, ElementsAre(1));
  EXPECT_THAT(changes.load, ElementsAre(2));
}

TEST(Residency, BusyModelsThatDoNotFitTogetherTakeTurns) {
  Residency residency({.on_demand = true});
  for (const int model : {0, 1}) residency.Add(model, 60, false, At(0));
  for (const int turn : {0, 1, 2, 3}) {
    EXPECT_THAT(Review(residency, 3 * turn, {0, 1}).load, ElementsAre(turn % 2));
    residency.NoteUse(turn % 2, At(3 * turn + 0.5));
    EXPECT_THAT(Review(residency, 3 * turn + 1, {0, 1}).load, IsEmpty());
  }
}

}  // namespace
}  // namespace inferry
