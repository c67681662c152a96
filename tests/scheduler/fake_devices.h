#ifndef INFERRY_TESTS_SCHEDULER_FAKE_DEVICES_H_
#define INFERRY_TESTS_SCHEDULER_FAKE_DEVICES_H_

#include <chrono>
#include <filesystem>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "engine/base/file.h"
#include "scheduler/scheduler.h"
#include "server/metrics/metrics.h"
#include "tests/scheduler/fake_worker.h"
#include "tests/support/status.h"

namespace inferry {

inline constexpr std::chrono::hours kForever(1);

// The test runner's limit ends a wait that has no end.
template <typename Condition>
void WaitUntil(Condition condition) {
  while (!condition()) std::this_thread::sleep_for(std::chrono::milliseconds(2));
}

// A scheduler with real processes, whose devices "a" and "b" are fakes.
class FakeDevices : public testing::Test {
 protected:
  // No limit can run out unless the test sets it.
  void Start() {
    scheduler_ = Must(Scheduler::Create(
        devices_,
        {.program = std::filesystem::read_symlink("/proc/self/exe").replace_filename("fake-worker"),
         .cache_directory = cache_directory_,
         .limits = limits_,
         .memory_budget = memory_budget_},
        metrics_));
  }

  // `devices` is "a", "b" or "ab".
  void Switch(const char* name, bool on, const std::string& devices = "ab") {
    for (const char device : devices) {
      const std::filesystem::path path = folder_.path() / (device + std::string(name));
      if (on) {
        EXPECT_TRUE(WriteFile(path, "").ok());
      } else {
        std::filesystem::remove(path);
      }
    }
  }

  void WaitUntilHeld(const char* name, char device) {
    WaitUntil([&] {
      return std::filesystem::exists(folder_.path() / (device + std::string(name) + kReached));
    });
  }

  // The sum of a gauge's or a counter's series that have this label value.
  double Metric(const std::string& name, const std::string& label = "") {
    double sum = 0;
    for (const prometheus::MetricFamily& family : metrics_.registry()->Collect()) {
      if (family.name != "inferry_" + name) continue;
      for (const prometheus::ClientMetric& series : family.metric) {
        if (label.empty() ||
            std::ranges::count(series.label, label, &prometheus::ClientMetric::Label::value) > 0)
          sum += series.gauge.value + series.counter.value;
      }
    }
    return sum;
  }

  TemporaryFolder folder_;
  std::vector<DeviceSpec> devices_ = {{.number = 0, .label = "a", .icd = folder_.path() / "a"},
                                      {.number = 1, .label = "b", .icd = folder_.path() / "b"}};
  std::filesystem::path cache_directory_;
  TimeLimits limits_ = {kForever, kForever, kForever, kForever};
  uint64_t memory_budget_ = uint64_t{1} << 30;
  Metrics metrics_{devices_};
  std::unique_ptr<Scheduler> scheduler_;
};

}  // namespace inferry

#endif  // INFERRY_TESTS_SCHEDULER_FAKE_DEVICES_H_
