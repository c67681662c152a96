#include "tests/scheduler/simulation.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <random>
#include <stdexcept>
#include <utility>

namespace inferry::simulation {
namespace {

constexpr int64_t kUsualBytes = 1000;

Duration Span(double units) { return FromSeconds(units * Seconds(kUnit)); }
TimePoint After(double units) { return kStart + Span(units); }
double UnitsAt(TimePoint time) { return Seconds(time - kStart) / Seconds(kUnit); }

// The standard's distributions differ between libraries; its engines do not.
class Dice {
 public:
  double Uniform() { return (static_cast<double>(engine_()) + 0.5) / 0x1p32; }
  double Normal() {
    const double radius = std::sqrt(-2 * std::log(Uniform()));
    return radius * std::cos(2 * M_PI * Uniform());
  }

 private:
  std::mt19937 engine_;
};

class Real final : public Policy {
 public:
  explicit Real(const Scenario& scenario) : dispatcher_(static_cast<int>(scenario.devices.size())) {
    Dice dice;
    for (int model = 0; model < scenario.models; ++model) {
      dispatcher_.AddModel(model, scenario.queue, Lines());
      for (int i = 0; i < std::ssize(scenario.devices); ++i) {
        const double took = scenario.devices[i].Cost(1) * std::exp(scenario.noise * dice.Normal());
        dispatcher_.SetLoaded(i, model, {1, {{1, kUsualBytes}}}, Span(took), kStart);
      }
    }
  }

  void Submit(int model, std::unique_ptr<Request> request, TimePoint now) override {
    dispatcher_.Submit(model, std::move(request), now);
  }
  std::optional<Dispatcher::Assignment> Next(TimePoint now) override {
    return dispatcher_.Next(now);
  }
  void End(int device, const Batch& batch, Duration took, TimePoint now) override {
    dispatcher_.EndBatch(device, batch, took, now);
  }
  std::vector<Refusal> TakeRefusals() override { return dispatcher_.TakeRefusals(); }
  TimePoint wake_time() const override { return dispatcher_.wake_time(); }

 private:
  Dispatcher dispatcher_;
};

class Simulator {
 public:
  Simulator(const Scenario& scenario, Policy& policy)
      : scenario_(scenario), policy_(policy), running_(scenario.devices.size()) {}

  std::vector<Outcome> Run() && {
    for (const Arrival& arrival : scenario_.arrivals) {
      AdvanceTo(After(arrival.time));
      Submit(arrival);
      Dispatch();
    }
    AdvanceTo(kNever);
    if (answers_ != outcomes_.size())
      throw std::logic_error("a request was lost or answered twice");
    return std::move(outcomes_);
  }

 private:
  struct Job {
    Batch batch;
    Duration took;
    TimePoint end;
  };

  void Submit(const Arrival& arrival) {
    const auto done = [this, index = outcomes_.size()](const absl::StatusOr<Response>& response) {
      ++answers_;
      outcomes_[index].end = UnitsAt(now_);
      if (!response.ok()) return;
      outcomes_[index].device = answering_;
      outcomes_[index].batch_items = response->batch_items;
    };
    outcomes_.push_back({arrival});
    const Urgency urgency = {arrival.priority,
                             arrival.deadline > 0 ? now_ + Span(arrival.deadline) : kNever};
    std::unique_ptr<Request> request = Line(std::llround(arrival.size * kUsualBytes), urgency);
    request->done = done;
    policy_.Submit(arrival.model, std::move(request), now_);
  }

  void Dispatch() {
    while (std::optional<Dispatcher::Assignment> next = policy_.Next(now_)) {
      const Device& device = scenario_.devices[next->device];
      std::deque<Job>& jobs = running_[next->device];
      if (jobs.size() == kSlotsPerDevice) throw std::logic_error("a device has no free slot");
      const TimePoint start = jobs.empty() || next->batch.overtakes ? now_ : jobs.back().end;
      const bool hot = start >= After(device.hot_from) && start < After(device.hot_until);
      const Duration took =
          Span(device.Cost(static_cast<double>(next->batch.work) / kUsualBytes) *
               (hot ? device.heat : 1) *
               std::exp(scenario_.noise * (dice_.Normal() - scenario_.noise / 2)));
      if (next->batch.overtakes) jobs[0].end += took;
      const auto place = next->batch.overtakes ? jobs.begin() : jobs.end();
      jobs.insert(place, {std::move(next->batch), took, start + took});
    }
    for (const auto& [request, reason] : policy_.TakeRefusals()) request->done(reason);
  }

  void AdvanceTo(TimePoint time) {
    while (true) {
      const auto end_of = [](const std::deque<Job>& jobs) {
        return jobs.empty() ? kNever : jobs[0].end;
      };
      const auto first = std::ranges::min_element(running_, {}, end_of);
      const TimePoint wake = policy_.wake_time();
      if (wake <= now_) throw std::logic_error("the dispatcher would spin");
      now_ = std::min({time, wake, end_of(*first)});
      if (now_ == kNever) return;
      if (now_ == end_of(*first)) {
        answering_ = static_cast<int>(first - running_.begin());
        const Job& job = first->front();
        policy_.End(answering_, job.batch, job.took, now_);
        for (const auto& request : job.batch.requests)
          request->done(Response{.batch_items = job.batch.items});
        first->pop_front();
      } else if (now_ == time) {
        return;
      }
      Dispatch();
    }
  }

  const Scenario& scenario_;
  Policy& policy_;
  Dice dice_;
  TimePoint now_ = kStart;
  std::vector<std::deque<Job>> running_;
  std::vector<Outcome> outcomes_;
  size_t answers_ = 0;
  int answering_ = 0;
};

}  // namespace

std::unique_ptr<Policy> RealPolicy(const Scenario& scenario) {
  return std::make_unique<Real>(scenario);
}

std::vector<Outcome> Run(const Scenario& scenario, Policy& policy) {
  return Simulator(scenario, policy).Run();
}

std::vector<Outcome> Run(const Scenario& scenario) { return Run(scenario, *RealPolicy(scenario)); }

std::vector<Device> UnlikeDevices(int count, double spread) {
  std::vector<Device> devices(count);
  // The slowest first, so that no policy gains by taking them in order.
  for (int i = 0; i < count; ++i) {
    devices[count - 1 - i] = {.slowness = std::pow(spread, i / std::max(count - 1.0, 1.0)),
                              .fixed_share = i % 3 == 1 ? 0.6 : 0.05};
  }
  return devices;
}

double Capacity(const std::vector<Device>& devices, int64_t batch_items) {
  const auto items = static_cast<double>(batch_items);
  double sum = 0;
  for (const Device& device : devices) sum += items / device.Cost(items);
  return sum;
}

std::vector<Arrival> Arrivals(Pattern pattern, double rate, int count, double deadline) {
  constexpr double kPeriod = 10;
  constexpr double kBurst = 4;
  Dice dice;
  std::vector<Arrival> arrivals(count, {.deadline = deadline});
  double time = 0;
  for (int i = 0; i < count; ++i) {
    if (pattern == Pattern::kPoisson) {
      time -= std::log(dice.Uniform()) / rate;
    } else {
      time = (i + dice.Uniform()) / rate;
      if (pattern == Pattern::kBursty) time -= std::fmod(time, kPeriod) * (1 - kBurst / kPeriod);
    }
    arrivals[i].time = time;
  }
  return arrivals;
}

double Goodput(const std::vector<Outcome>& outcomes) {
  const double end = outcomes.back().arrival.time;
  const auto count = std::ranges::count_if(outcomes, [&](const Outcome& outcome) {
    return outcome.on_time() && outcome.end > end / 10 && outcome.end <= end;
  });
  return static_cast<double>(count) / (end * 0.9);
}

double ShareOnTime(const std::vector<Outcome>& outcomes) {
  return static_cast<double>(std::ranges::count_if(outcomes, &Outcome::on_time)) /
         static_cast<double>(outcomes.size());
}

}  // namespace inferry::simulation
