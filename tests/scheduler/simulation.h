#ifndef INFERRY_TESTS_SCHEDULER_SIMULATION_H_
#define INFERRY_TESTS_SCHEDULER_SIMULATION_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "scheduler/policy/dispatcher.h"
#include "tests/scheduler/lines.h"

// Runs a dispatch policy against imaginary devices and clients, in simulated time.
namespace inferry::simulation {

// Times are in units of what a lone request takes on a device of slowness 1.
inline constexpr Duration kUnit = std::chrono::milliseconds(10);

struct Device {
  double slowness = 1;
  double fixed_share = 0;  // Of a lone request's time.
  // From when to when it is how many times slower still.
  double hot_from = 0;
  double hot_until = 0;
  double heat = 1;

  double Cost(double items) const { return slowness * (fixed_share + (1 - fixed_share) * items); }
};

struct Arrival {
  double time = 0;
  int model = 0;
  double deadline = 0;  // After `time`; 0 for none.
  uint64_t priority = 0;
  double size = 1;  // Its work and cost, as a multiple of the usual.
};

struct Outcome {
  Arrival arrival;
  double end = 0;
  int device = -1;  // Stays so for a refusal.
  int64_t batch_items = 0;

  double latency() const { return end - arrival.time; }
  bool computed() const { return device >= 0; }
  bool on_time() const {
    return computed() && (arrival.deadline == 0 || latency() <= arrival.deadline);
  }
};

// What the simulation needs of a dispatcher, so that others can be compared with ours.
class Policy {
 public:
  virtual ~Policy() = default;
  virtual void Submit(int model, std::unique_ptr<Request> request, TimePoint now) = 0;
  virtual std::optional<Dispatcher::Assignment> Next(TimePoint now) = 0;
  virtual void End(int device, const Batch& batch, Duration took, TimePoint now) = 0;
  virtual std::vector<Refusal> TakeRefusals() = 0;
  virtual TimePoint wake_time() const { return kNever; }
};

struct Scenario {
  std::vector<Device> devices;
  std::vector<Arrival> arrivals;  // In order.
  QueueOptions queue;
  int models = 1;
  double noise = 0.05;  // Standard deviation of the logarithm of a batch's time.
};

// The real dispatcher. All it is told of a device is the time of one run, as after loading.
std::unique_ptr<Policy> RealPolicy(const Scenario& scenario);

// One outcome for each arrival, in their order.
std::vector<Outcome> Run(const Scenario& scenario, Policy& policy);
std::vector<Outcome> Run(const Scenario& scenario);

// The fastest has slowness 1, and the others spread evenly in ratio up to `spread`. Every third is
// like a GPU, with a large fixed cost.
std::vector<Device> UnlikeDevices(int count, double spread);

// Requests a unit of time, with every device running full batches.
double Capacity(const std::vector<Device>& devices, int64_t batch_items);

enum class Pattern {
  kSteady,   // Even gaps, each request up to half a gap early or late.
  kPoisson,  // Independent requests.
  kBursty,   // Every 10 units, all of that period's requests come within 4.
};

std::vector<Arrival> Arrivals(Pattern pattern, double rate, int count, double deadline);

// On-time answers a unit of time, from a tenth of the way through the arrivals to their end.
double Goodput(const std::vector<Outcome>& outcomes);
double ShareOnTime(const std::vector<Outcome>& outcomes);

}  // namespace inferry::simulation

#endif  // INFERRY_TESTS_SCHEDULER_SIMULATION_H_
