// Compares the dispatcher with round-robin and first-free dispatch, in simulated time.

#include <algorithm>
#include <cstdio>
#include <exception>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "tests/scheduler/simulation.h"

namespace inferry::simulation {
namespace {

// Dispatch as other servers do it: an idle device gets all that waits, up to a full batch, less the
// requests whose deadline has passed. Round-robin waits for the device whose turn it is.
class Plain final : public Policy {
 public:
  Plain(const Scenario& scenario, bool round_robin)
      : queue_(scenario.queue, Lines()),
        round_robin_(round_robin),
        is_idle_(scenario.devices.size(), true) {
    for (int i = 0; i < std::ssize(scenario.devices); ++i) line_.push_back(i);
  }

  void Submit(int /*model*/, std::unique_ptr<Request> request, TimePoint now) override {
    queue_.Prepare(*request, now).IgnoreError();
    queue_.Push(std::move(request), refusals_);
  }

  std::optional<Dispatcher::Assignment> Next(TimePoint now) override {
    if (!queue_.empty() && queue_[0].urgency.deadline < now) {
      queue_.Sweep(
          [&](const Request& request) {
            return request.urgency.deadline < now ? absl::DeadlineExceededError("")
                                                  : absl::OkStatus();
          },
          refusals_);
    }
    if (queue_.empty() || line_.empty() || !is_idle_[line_[0]]) return std::nullopt;
    const int device = line_[0];
    line_.erase(line_.begin());
    if (round_robin_) line_.push_back(device);
    is_idle_[device] = false;
    return Dispatcher::Assignment{device, queue_.Pop(queue_.Select(0, {}))};
  }

  void End(int device, const Batch& /*batch*/, Duration /*took*/, TimePoint /*now*/) override {
    is_idle_[device] = true;
    if (!round_robin_) line_.push_back(device);
  }

  std::vector<Refusal> TakeRefusals() override { return std::exchange(refusals_, {}); }

 private:
  BatchQueue queue_;
  bool round_robin_;
  std::vector<bool> is_idle_;
  std::vector<int> line_;  // Of devices, for the next batches.
  std::vector<Refusal> refusals_;
};

struct Trial {
  const char* title;
  double load;
  double deadline;
  bool share_of_capacity;  // Otherwise of the requests.
};

void PrintCell(const Trial& trial, const std::vector<Device>& devices, Pattern pattern) {
  const double capacity = Capacity(devices, QueueOptions().max_batch_items);
  const double rate = trial.load * capacity;
  const int count = std::max(50000, static_cast<int>(rate * 1000));
  const Scenario scenario = {
      devices, Arrivals(pattern, rate, count, trial.deadline), {.max_items = 1024}};
  const auto percent = [&](const std::unique_ptr<Policy>& policy) {
    const std::vector<Outcome> outcomes = Run(scenario, *policy);
    return 100 * (trial.share_of_capacity ? Goodput(outcomes) / capacity : ShareOnTime(outcomes));
  };
  absl::PrintF(" **%.2f** / %.1f / %.1f |", percent(RealPolicy(scenario)),
               percent(std::make_unique<Plain>(scenario, false)),
               percent(std::make_unique<Plain>(scenario, true)));
}

void PrintTables() {
  std::puts("Each cell: Inferry / first-free / round-robin, in percent.");
  for (const Trial& trial : {Trial{"Throughput at 1.2 times capacity, no deadline", 1.2, 0, true},
                             Trial{"Requests on time at 80% load", 0.8, 10, false},
                             Trial{"On-time answers at 3 times capacity", 3, 10, true},
                             Trial{"The same with a deadline of 100", 3, 100, true}}) {
    absl::PrintF(
        "\n%s\n\n| Devices | Slowest | Steady | Bursty | Poisson |\n|---|---|---|---|---|\n",
        trial.title);
    for (const auto& [count, spread] :
         {std::pair(1, 1), {2, 3}, {2, 20}, {4, 20}, {16, 20}, {64, 4}, {64, 20}}) {
      absl::PrintF("| %d | %d× |", count, spread);
      for (const Pattern pattern : {Pattern::kSteady, Pattern::kBursty, Pattern::kPoisson})
        PrintCell(trial, UnlikeDevices(count, spread), pattern);
      std::puts("");
    }
  }
}

}  // namespace
}  // namespace inferry::simulation

int main() try {
  inferry::simulation::PrintTables();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
