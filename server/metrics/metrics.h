#ifndef INFERRY_SERVER_METRICS_METRICS_H_
#define INFERRY_SERVER_METRICS_METRICS_H_

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "prometheus/counter.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"
#include "prometheus/summary.h"
#include "scheduler/api/memory_ledger.h"
#include "scheduler/api/observer.h"
#include "scheduler/devices/discovery.h"
#include "server/metrics/statistics.h"

namespace inferry {

// The Prometheus metrics. Labels come from the settings, the repository and the drivers, never from
// a request. Thread-safe.
class Metrics final : public SchedulerObserver {
 public:
  explicit Metrics(const std::vector<DeviceSpec>& devices,
                   std::shared_ptr<const MemoryLedger> memory = std::make_shared<MemoryLedger>());

  const std::shared_ptr<prometheus::Registry>& registry() const { return registry_; }
  // In Prometheus's text format.
  std::string Page() const;

  // `model` is empty for a request to an unknown model.
  prometheus::Counter& Requests(const std::string& model, absl::StatusCode code);

  // These two also cover a model that has no loaded version.
  void OnLoadEnded(const std::string& model, bool has_failed);
  void OnUnloaded(const std::string& model);

  struct Snapshot {
    struct Device {
      std::string name;
      std::string driver;
      bool is_up;
      int64_t memory_bytes;
      int64_t restarts;
      uint64_t batches;
      std::map<std::string, double> stage_seconds;
    };
    struct Model {
      int64_t queue_items = 0;
      int64_t requests = 0;
      int64_t failures = 0;
    };

    std::map<std::string, Device> devices;  // By label.
    std::map<std::string, Model> models;
  };
  Snapshot TakeSnapshot() const;

  // The labels of those with no running worker.
  std::vector<std::string> DevicesDown() const;

  void OnWorkerState(absl::string_view device, bool up) override;
  void OnWorkerRestart(absl::string_view device) override;
  void OnDeviceMemory(absl::string_view device, uint64_t bytes) override;

 private:
  friend class ModelMetrics;

  static constexpr size_t kStageCount = 3;

  struct DeviceSeries {
    DeviceInfo info;
    prometheus::Gauge* up;
    prometheus::Gauge* memory;
    prometheus::Counter* restarts;
    std::array<prometheus::Histogram*, kStageCount> stages;
  };
  // Reference counts for a series that a model's versions share.
  struct Use {
    int holders = 0;
    int count = 0;  // Of the versions for which a gauge is 1.
  };

  std::shared_ptr<prometheus::Registry> registry_ = std::make_shared<prometheus::Registry>();
  std::shared_ptr<const MemoryLedger> memory_;
  prometheus::Gauge* memory_claimed_;
  std::map<std::string, DeviceSeries, std::less<>> devices_;
  mutable std::mutex mutex_;  // Guards the rest.
  std::map<const void*, Use> uses_;
  std::map<std::pair<std::string, absl::StatusCode>, prometheus::Counter*> requests_;
  std::multimap<std::string, const prometheus::Gauge*> queue_gauges_;  // One for each version.
};

// The metrics of one loaded model version. A model's series are removed with its last version,
// except for the request counters. Thread-safe.
class ModelMetrics final : public ModelObserver {
 public:
  // `metrics` must outlive this object. An ensemble has no series for devices, as it is never warm.
  ModelMetrics(Metrics& metrics, std::string model, bool is_ensemble = false);
  ~ModelMetrics() override;

  // Call it once, from the thread that made this object.
  void OnLoaded(int64_t version, const std::string& sha256);
  void OnRequest(const absl::StatusOr<InferResponse>& response, Duration duration);
  const Statistics& statistics() const { return statistics_; }

  void OnWarm(absl::string_view device, bool warm) override;
  void OnStandby(absl::string_view device, bool stands_by) override;
  void OnCost(absl::string_view device, Duration fixed, Duration item) override;
  void OnQueueItems(int64_t items) override;
  void OnBatch(absl::string_view device, int64_t items, double padding_ratio,
               const Timings& timings) override;

 private:
  // The model's series on one device.
  struct SiteSeries {
    prometheus::Gauge* warm;
    prometheus::Gauge* standby;
    prometheus::Gauge* fixed_cost;
    prometheus::Gauge* item_cost;
    std::array<prometheus::Summary*, Metrics::kStageCount> stages;
  };

  template <typename Builder, typename... Arguments>
  auto* Hold(Builder builder, const std::string& name, const std::string& help,
             prometheus::Labels labels, Arguments&&... arguments);

  void SetShared(prometheus::Gauge* gauge, bool is_on);

  Metrics& metrics_;
  std::string model_;
  std::map<const void*, std::function<void()>> removers_;
  prometheus::Histogram* request_seconds_;
  prometheus::Histogram* queue_seconds_;
  prometheus::Histogram* batch_size_;
  prometheus::Histogram* padding_ratio_;
  prometheus::Gauge* queue_items_;
  prometheus::Counter* successes_;
  std::map<std::string, SiteSeries, std::less<>> sites_;
  int64_t queued_ = 0;  // Guarded by the scheduler's lock.
  Statistics statistics_;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_METRICS_METRICS_H_
