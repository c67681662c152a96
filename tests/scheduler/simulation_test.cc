// The real dispatcher under load, in simulated time.

#include "tests/scheduler/simulation.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"

namespace inferry::simulation {
namespace {

constexpr int64_t kBatch = 8;
constexpr double kDeadline = 10;

template <typename Keep>
std::vector<Outcome> Those(std::vector<Outcome> outcomes, Keep keep) {
  std::erase_if(outcomes, [&](const Outcome& outcome) { return !keep(outcome); });
  return outcomes;
}

double MeanLatency(const std::vector<Outcome>& outcomes) {
  double sum = 0;
  for (const Outcome& outcome : outcomes) sum += outcome.latency();
  return sum / static_cast<double>(outcomes.size());
}

double MostLatency(const std::vector<Outcome>& outcomes) {
  return outcomes.empty() ? NAN : std::ranges::max(outcomes, {}, &Outcome::latency).latency();
}

std::vector<Arrival> Merged(std::vector<Arrival> arrivals, std::vector<Arrival> others, int model,
                            uint64_t priority = 0) {
  for (Arrival& arrival : others)
    std::tie(arrival.model, arrival.priority) = std::pair(model, priority);
  arrivals.insert(arrivals.end(), others.begin(), others.end());
  std::ranges::stable_sort(arrivals, {}, &Arrival::time);
  return arrivals;
}

// The number of devices, how many times slower the slowest is, and the arrivals.
class Fleet : public testing::TestWithParam<std::tuple<std::pair<int, int>, Pattern>> {
 protected:
  // With the default queue, which a large fleet empties in a moment.
  std::vector<Outcome> RunAt(double load, double deadline, int64_t queue_items = 256) {
    const int count = std::max(20000, static_cast<int>(load * capacity_ * 600));
    return simulation::Run({devices_,
                            Arrivals(std::get<1>(GetParam()), load * capacity_, count, deadline),
                            {.max_items = queue_items}});
  }

  std::vector<Device> devices_ = std::apply(UnlikeDevices, std::get<0>(GetParam()));
  double capacity_ = Capacity(devices_, kBatch);
};

TEST_P(Fleet, ThroughputIsTheSumOfTheDevices) {
  EXPECT_GE(Goodput(RunAt(1.2, 0)), 0.95 * capacity_);
}

TEST_P(Fleet, AnswersAreOnTimeAtEightyPercentLoad) {
  EXPECT_GE(ShareOnTime(RunAt(0.8, kDeadline, 1024)), 0.999);
}

// The deadline leaves the slowest device time for a full batch, or it could not give its share.
TEST_P(Fleet, ThreeTimesCapacityStillYieldsItOnTime) {
  const std::vector<Outcome> outcomes = RunAt(3, 2 * devices_[0].Cost(kBatch) + kDeadline, 1024);
  EXPECT_GE(Goodput(outcomes), 0.9 * capacity_);
  const auto late = Those(outcomes, [](const Outcome& o) { return o.computed() && !o.on_time(); });
  EXPECT_LT(late.size(), outcomes.size() / 100);
}

std::string FleetName(const testing::TestParamInfo<Fleet::ParamType>& info) {
  const auto [count, spread] = std::get<0>(info.param);
  return absl::StrCat(count, "Devices", spread, "Fold",
                      std::get<1>(info.param) == Pattern::kSteady ? "Steady" : "Bursty");
}

INSTANTIATE_TEST_SUITE_P(Unlike, Fleet,
                         testing::Combine(testing::Values(std::pair(1, 1), std::pair(2, 3),
                                                          std::pair(2, 20), std::pair(4, 20),
                                                          std::pair(16, 20), std::pair(64, 20)),
                                          testing::Values(Pattern::kSteady, Pattern::kBursty)),
                         FleetName);

// A few devices cannot absorb the peaks of independent requests, whatever the dispatcher.
TEST(Simulated, ALargeFleetIsOnTimeForIndependentRequests) {
  const std::vector<Device> devices = UnlikeDevices(64, 20);
  const auto arrivals =
      Arrivals(Pattern::kPoisson, 0.8 * Capacity(devices, kBatch), 20000, kDeadline);
  EXPECT_GE(ShareOnTime(simulation::Run({devices, arrivals})), 0.999);
}

TEST(Simulated, OverloadIsMostlyRefusedOnArrival) {
  const std::vector<Outcome> outcomes =
      simulation::Run({{{}, {}}, Arrivals(Pattern::kPoisson, 6, 20000, kDeadline)});
  EXPECT_GE(Goodput(outcomes), 0.9 * 2);
  const auto refused = Those(outcomes, [](const Outcome& o) { return !o.computed(); });
  const auto at_once = Those(refused, [](const Outcome& o) { return o.latency() < 1e-6; });
  EXPECT_GT(at_once.size(), refused.size() * 9 / 10);
  EXPECT_LT(MostLatency(refused), kDeadline);
}

TEST(Simulated, ASlowDeviceNeverLengthensALoneRequest) {
  for (const double slowness : {1.5, 20.0}) {
    // The lone requests follow an overload, which must leave no trace.
    std::vector<Arrival> arrivals = Arrivals(Pattern::kSteady, 5, 2000, 0);
    for (int i = 0; i < 2000; ++i) arrivals.push_back({.time = 1000.0 + 3 * i});
    const std::vector<Outcome> outcomes =
        simulation::Run({{{slowness}, {1}, {slowness}}, arrivals});
    EXPECT_FALSE(Those(outcomes, [](const Outcome& o) { return o.device == 0; }).empty());
    EXPECT_LT(MostLatency({outcomes.begin() + 2000, outcomes.end()}), 1.3);
  }
}

TEST(Simulated, AHotDeviceIsLeftAndTakenUpAgainWhenItHasCooled) {
  const Device hot = {.hot_from = 1000, .hot_until = 3000, .heat = 3};
  std::vector<Arrival> arrivals(1200);
  for (size_t i = 0; i < arrivals.size(); ++i) arrivals[i].time = 5.0 * static_cast<double>(i);
  for (const Outcome& outcome : simulation::Run({{hot, {2}}, arrivals})) {
    const double time = outcome.arrival.time;
    if (time < 1000 || time > 3700) {
      ASSERT_EQ(outcome.device, 0) << time;
    } else if (time >= 1015 && time < 3000) {
      ASSERT_EQ(outcome.device, 1) << time;
    }
  }
}

TEST(Simulated, WaitingHappensOnlyWhereItPays) {
  // Four cameras whose frames come nearly together.
  std::vector<Arrival> frames(2000);
  for (int i = 0; i < 2000; ++i) frames[i].time = 10.0 * (i >> 2) + 0.02 * (i & 3);
  const auto latency = [](double fixed_share, const std::vector<Arrival>& arrivals,
                          Duration delay) {
    return MeanLatency(
        simulation::Run({{{.fixed_share = fixed_share}}, arrivals, {.max_delay = delay}}));
  };
  EXPECT_LT(latency(0.95, frames, 5 * kUnit), 0.8 * latency(0.95, frames, {}));
  EXPECT_LT(latency(0, frames, 5 * kUnit), 1.01 * latency(0, frames, {}));
  const std::vector<Arrival> lone = Arrivals(Pattern::kPoisson, 0.05, 2000, 0);
  EXPECT_LT(latency(0.95, lone, 5 * kUnit), 1.01 * latency(0.95, lone, {}));
  // The setting is a limit, however well waiting would pay.
  EXPECT_GT(latency(0.95, frames, kUnit / 100), 0.99 * latency(0.95, frames, {}));
}

TEST(Simulated, AFloodLeavesAnotherModelItsLatency) {
  const std::vector<Outcome> outcomes =
      simulation::Run({.devices = {{}, {3}},
                       .arrivals = Merged(Arrivals(Pattern::kSteady, 10, 20000, 0),
                                          Arrivals(Pattern::kSteady, 0.05, 100, 0), 1),
                       .models = 2});
  const auto modest = Those(outcomes, [](const Outcome& o) { return o.arrival.model == 1; });
  EXPECT_EQ(ShareOnTime(modest), 1);
  EXPECT_LT(MeanLatency(modest), kBatch);
  EXPECT_LT(MostLatency(modest), 3 * kBatch);
}

TEST(Simulated, BulkWorkRunsInShortBatchesBesideALightCaller) {
  for (const double fixed_share : {0.0, 0.2}) {
    std::vector<Arrival> bulk = Arrivals(Pattern::kSteady, 1, 4000, 0);
    for (Arrival& arrival : bulk) arrival.size = 2;
    const Device device = {.fixed_share = fixed_share};
    const std::vector<Outcome> outcomes =
        simulation::Run({.devices = {device},
                         .arrivals = Merged(bulk, Arrivals(Pattern::kSteady, 0.05, 200, 0), 1),
                         .models = 2});
    const auto light = Those(outcomes, [](const Outcome& o) { return o.arrival.model == 1; });
    EXPECT_LT(MostLatency(light), 10);  // A full batch takes 13 or 16.
    const auto heavy = Those(outcomes, [](const Outcome& o) { return o.arrival.model == 0; });
    EXPECT_GT(Goodput(heavy), 0.85 * kBatch / device.Cost(2 * kBatch));
  }
}

TEST(Simulated, ALightCallerOvertakesVeryLongRuns) {
  std::vector<Arrival> pages = Arrivals(Pattern::kSteady, 0.02, 80, 0);
  for (Arrival& arrival : pages) arrival.size = 100;
  const std::vector<Outcome> outcomes =
      simulation::Run({.devices = {{}},
                       .arrivals = Merged(pages, Arrivals(Pattern::kSteady, 0.05, 200, 0), 1),
                       .models = 2});
  EXPECT_LT(
      MostLatency(Those(
          outcomes, [](const Outcome& o) { return o.arrival.model == 1 && o.arrival.time > 400; })),
      5);
  EXPECT_GT(Goodput(Those(outcomes, [](const Outcome& o) { return o.arrival.model == 0; })),
            0.0085);
}

TEST(Simulated, PrioritiesHoldAcrossModels) {
  const std::vector<Outcome> outcomes =
      simulation::Run({.devices = {{}},
                       .arrivals = Merged(Arrivals(Pattern::kSteady, 2, 8000, 0),
                                          Arrivals(Pattern::kSteady, 0.8, 3200, 0), 1, 1),
                       .models = 2});
  // An equal share would be 0.5.
  EXPECT_GT(Goodput(Those(outcomes, [](const Outcome& o) { return o.arrival.model == 1; })), 0.78);
}

TEST(Simulated, AFloodLeavesRoomForTightDeadlinesOfAnotherModelOrPriority) {
  for (const int model : {0, 1}) {
    const std::vector<Outcome> outcomes =
        simulation::Run({.devices = {{}},
                         .arrivals = Merged(Arrivals(Pattern::kSteady, 5, 10000, 0),
                                            Arrivals(Pattern::kSteady, 0.1, 200, 4), model, 1),
                         .models = 2});
    EXPECT_GE(
        ShareOnTime(Those(outcomes, [](const Outcome& o) { return o.arrival.priority == 1; })),
        0.98);
    EXPECT_GE(Goodput(outcomes), 0.95);
  }
}

TEST(Simulated, AStallDoesNotShutAModelOutOfABusyDevice) {
  const Device stalling = {.hot_from = 100, .hot_until = 190, .heat = 30};
  std::vector<Arrival> flood = Arrivals(Pattern::kSteady, 2, 4000, 0);
  for (Arrival& arrival : flood) arrival.time += 200;
  std::vector<Arrival> timed = Arrivals(Pattern::kSteady, 0.1, 220, 0);
  for (Arrival& arrival : timed) arrival.deadline = arrival.time > 140 ? 10 : 0;
  const std::vector<Outcome> outcomes =
      simulation::Run({.devices = {stalling}, .arrivals = Merged(flood, timed, 1), .models = 2});
  EXPECT_EQ(ShareOnTime(Those(
                outcomes,
                [](const Outcome& o) { return o.arrival.model == 1 && o.arrival.time > 1500; })),
            1);
}

TEST(Simulated, TwoFloodsGetEqualTimeWhateverTheirCost) {
  std::vector<Arrival> heavy = Arrivals(Pattern::kSteady, 5, 25000, 0);
  for (Arrival& arrival : heavy) arrival.size = 10;
  const std::vector<Outcome> outcomes =
      simulation::Run({.devices = {{}},
                       .arrivals = Merged(Arrivals(Pattern::kSteady, 2, 10000, 0), heavy, 1),
                       .models = 2});
  for (const int model : {0, 1}) {
    const double rate =
        Goodput(Those(outcomes, [&](const Outcome& o) { return o.arrival.model == model; }));
    EXPECT_NEAR(rate * (model == 0 ? 1 : 10), 0.5, 0.03);
  }
}

TEST(Simulated, UrgentRequestsPassAFullQueue) {
  const std::vector<Outcome> outcomes =
      simulation::Run({{{}, {20}},
                       Merged(Arrivals(Pattern::kSteady, 10, 20000, 0),
                              Arrivals(Pattern::kSteady, 0.1, 200, 0), 0, 1)});
  const auto urgent = Those(outcomes, [](const Outcome& o) { return o.arrival.priority == 1; });
  EXPECT_EQ(ShareOnTime(urgent), 1);
  EXPECT_LT(MostLatency(urgent), 2 * kBatch);
}

TEST(Simulated, MixedSizesAndDeadlinesOnANoisyMachine) {
  std::vector<Arrival> arrivals = Arrivals(Pattern::kPoisson, 0.25, 20000, 0);
  for (size_t i = 0; i < arrivals.size(); ++i) {
    arrivals[i].size = std::pow(2, static_cast<double>(i * 7 % 6) - 2);
    arrivals[i].deadline = i % 5 == 0 ? 0 : 60;
  }
  EXPECT_GE(ShareOnTime(simulation::Run(
                {.devices = UnlikeDevices(3, 8), .arrivals = arrivals, .noise = 0.3})),
            0.999);
}

}  // namespace
}  // namespace inferry::simulation
