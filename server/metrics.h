#ifndef INFERRY_SERVER_METRICS_H_
#define INFERRY_SERVER_METRICS_H_

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "prometheus/counter.h"
#include "prometheus/gauge.h"
#include "prometheus/histogram.h"
#include "prometheus/registry.h"
#include "prometheus/summary.h"
#include "scheduler/discovery.h"
#include "scheduler/observer.h"
#include "scheduler/request.h"
#include "server/statistics.h"

namespace inferry {

// Everything that is counted, for Prometheus and for the statistics call. Labels come from the
// settings and the drivers, never from a request. Thread-safe once the models have been added.
class Metrics final : public SchedulerObserver {
 public:
  explicit Metrics(const std::vector<DeviceSpec>& devices);

  const std::shared_ptr<prometheus::Registry>& registry() const { return registry_; }

  void AddModel(const std::string& model);
  void OnModelLoaded(const std::string& model, const std::string& version,
                     const std::string& sha256);
  void OnRequest(absl::string_view model, const absl::StatusOr<Response>& response,
                 Duration duration);
  void OnUnknownModel();

  const Statistics& statistics(absl::string_view model) const {
    return models_.find(model)->second.statistics;
  }

  void OnWorkerState(absl::string_view device, bool up) override;
  void OnModelWarm(absl::string_view model, absl::string_view device) override;
  void OnCost(absl::string_view model, absl::string_view device, Duration fixed,
              Duration item) override;
  void OnWorkerRestart(absl::string_view device) override;
  void OnDeviceMemory(absl::string_view device, uint64_t bytes) override;
  void OnQueueItems(absl::string_view model, int64_t items) override;
  void OnBatch(absl::string_view model, absl::string_view device, int64_t items,
               double padding_ratio, const Timings& timings) override;

 private:
  static constexpr size_t kStageCount = 3;

  template <typename T>
  using ByName = std::map<std::string, T, std::less<>>;

  struct DeviceSeries {
    prometheus::Gauge* up;
    prometheus::Gauge* memory;
    prometheus::Counter* restarts;
    std::array<prometheus::Histogram*, kStageCount> stages;
  };
  // Of one model on one device.
  struct SiteSeries {
    prometheus::Gauge* warm;
    prometheus::Gauge* fixed_cost;
    prometheus::Gauge* item_cost;
    std::array<prometheus::Summary*, kStageCount> stages;
  };
  struct ModelSeries {
    prometheus::Histogram* request_seconds;
    prometheus::Histogram* queue_seconds;
    prometheus::Histogram* batch_size;
    prometheus::Histogram* padding_ratio;
    prometheus::Gauge* queue_items;
    prometheus::Counter* successes;
    ByName<SiteSeries> sites;
    Statistics statistics;
  };

  prometheus::Counter& Requests(absl::string_view model, absl::StatusCode code);

  std::shared_ptr<prometheus::Registry> registry_ = std::make_shared<prometheus::Registry>();
  ByName<DeviceSeries> devices_;
  ByName<ModelSeries> models_;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_METRICS_H_
