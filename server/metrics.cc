#include "server/metrics.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace inferry {
namespace {

using prometheus::Labels;
using Buckets = prometheus::Histogram::BucketBoundaries;

struct Stage {
  const char* name;
  const char* help;
  int64_t Timings::*ns;
};

constexpr Stage kStages[] = {
    {"h2d", "Time to move a batch's inputs to the device", &Timings::h2d_ns},
    {"compute", "Time to compute a batch, with its steps on the host", &Timings::compute_ns},
    {"d2h", "Time to move a batch's outputs to the host", &Timings::d2h_ns},
};

Buckets SecondsBuckets() {
  return {1e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025,
          0.05, 0.1,  0.25,   0.5,  1,    2.5,    5,    10,   30};
}

// The registry hands out the same family for the same name.
template <typename Builder, typename... Arguments>
auto* Series(prometheus::Registry& registry, Builder builder, const std::string& name,
             const std::string& help, const Labels& labels, Arguments&&... arguments) {
  return &builder.Name("inferry_" + name)
              .Help(help)
              .Register(registry)
              .Add(labels, std::forward<Arguments>(arguments)...);
}

}  // namespace

using prometheus::BuildCounter;
using prometheus::BuildGauge;
using prometheus::BuildHistogram;
using prometheus::BuildSummary;

Metrics::Metrics(const std::vector<DeviceSpec>& devices) {
  prometheus::Registry& registry = *registry_;
  Series(registry, BuildGauge(), "build_info", "The running version",
         {{"version", INFERRY_VERSION}})
      ->Set(1);
  for (const DeviceSpec& device : devices) {
    Series(registry, BuildGauge(), "device_info", "A device in use",
           {{"device", device.label}, {"name", device.info.name}, {"driver", device.info.driver}})
        ->Set(1);
    const Labels labels = {{"device", device.label}};
    DeviceSeries& series = devices_[device.label];
    series.up = Series(registry, BuildGauge(), "worker_up",
                       "Whether the device's worker is running", labels);
    series.memory =
        Series(registry, BuildGauge(), "device_memory_bytes", "Device memory in use", labels);
    series.restarts = Series(registry, BuildCounter(), "worker_restarts_total",
                             "Workers started in place of a lost one", labels);
    for (size_t i = 0; i < kStageCount; ++i) {
      series.stages[i] = Series(
          registry, BuildHistogram(), "device_stage_seconds", "Time of a batch in each stage",
          {{"device", device.label}, {"stage", kStages[i].name}}, SecondsBuckets());
    }
  }
}

void Metrics::AddModel(const std::string& model) {
  prometheus::Registry& registry = *registry_;
  const Labels labels = {{"model", model}};
  ModelSeries& series = models_[model];
  series.request_seconds =
      Series(registry, BuildHistogram(), "request_seconds",
             "Time from arrival to answer, of successful requests", labels, SecondsBuckets());
  series.queue_seconds =
      Series(registry, BuildHistogram(), "queue_seconds", "Time that a request waited for a device",
             labels, SecondsBuckets());
  series.batch_size = Series(registry, BuildHistogram(), "batch_size", "Items in a batch", labels,
                             Buckets{1, 2, 4, 8, 16, 32, 64, 128});
  series.padding_ratio = Series(registry, BuildHistogram(), "batch_padding_ratio",
                                "Share of a batch's input that is padding", labels,
                                Buckets{0, 0.05, 0.1, 0.25, 0.5, 0.75});
  series.queue_items =
      Series(registry, BuildGauge(), "queue_items", "Items that wait for a device", labels);
  series.successes = &Requests(model, absl::StatusCode::kOk);
  const prometheus::Summary::Quantiles quantiles = {{0.5, 0.02}, {0.9, 0.01}, {0.99, 0.001}};
  for (const auto& [device, unused] : devices_) {
    SiteSeries& site = series.sites[device];
    site.warm =
        Series(registry, BuildGauge(), "model_warm", "Whether the device can run the model now",
               {{"device", device}, {"model", model}});
    for (const auto& [gauge, part] :
         {std::pair(&site.fixed_cost, "fixed"), {&site.item_cost, "item"}}) {
      *gauge = Series(registry, BuildGauge(), "device_cost_seconds",
                      "Learned time of a batch: its fixed part, and that of each item",
                      {{"device", device}, {"model", model}, {"part", part}});
    }
    for (size_t i = 0; i < kStageCount; ++i) {
      site.stages[i] =
          Series(registry, BuildSummary(), absl::StrCat("device_", kStages[i].name, "_seconds"),
                 kStages[i].help, {{"device", device}, {"model", model}}, quantiles);
    }
  }
}

void Metrics::OnModelLoaded(const std::string& model, const std::string& version,
                            const std::string& sha256) {
  Series(*registry_, BuildGauge(), "model_info", "A loaded model",
         {{"model", model}, {"version", version}, {"sha256", sha256}})
      ->Set(1);
}

prometheus::Counter& Metrics::Requests(absl::string_view model, absl::StatusCode code) {
  return *Series(*registry_, BuildCounter(), "requests_total", "Inference requests by gRPC status",
                 {{"model", std::string(model)}, {"code", absl::StatusCodeToString(code)}});
}

void Metrics::OnRequest(absl::string_view model, const absl::StatusOr<Response>& response,
                        Duration duration) {
  ModelSeries& series = models_.find(model)->second;
  series.statistics.AddRequest(response, duration);
  if (!response.ok()) return Requests(model, response.status().code()).Increment();
  series.successes->Increment();
  series.request_seconds->Observe(Seconds(duration));
  series.queue_seconds->Observe(Seconds(response->queued));
}

void Metrics::OnUnknownModel() { Requests("", absl::StatusCode::kNotFound).Increment(); }

void Metrics::OnWorkerState(absl::string_view device, bool up) {
  devices_.find(device)->second.up->Set(up ? 1 : 0);
  if (up) return;
  for (auto& [model, series] : models_) series.sites.find(device)->second.warm->Set(0);
}

void Metrics::OnModelWarm(absl::string_view model, absl::string_view device) {
  models_.find(model)->second.sites.find(device)->second.warm->Set(1);
}

void Metrics::OnCost(absl::string_view model, absl::string_view device, Duration fixed,
                     Duration item) {
  const SiteSeries& site = models_.find(model)->second.sites.find(device)->second;
  site.fixed_cost->Set(Seconds(fixed));
  site.item_cost->Set(Seconds(item));
}

void Metrics::OnWorkerRestart(absl::string_view device) {
  devices_.find(device)->second.restarts->Increment();
}

void Metrics::OnDeviceMemory(absl::string_view device, uint64_t bytes) {
  devices_.find(device)->second.memory->Set(static_cast<double>(bytes));
}

void Metrics::OnQueueItems(absl::string_view model, int64_t items) {
  models_.find(model)->second.queue_items->Set(static_cast<double>(items));
}

void Metrics::OnBatch(absl::string_view model, absl::string_view device, int64_t items,
                      double padding_ratio, const Timings& timings) {
  ModelSeries& series = models_.find(model)->second;
  series.statistics.AddBatch(items, timings);
  series.batch_size->Observe(static_cast<double>(items));
  series.padding_ratio->Observe(padding_ratio);
  for (size_t i = 0; i < kStageCount; ++i) {
    const double seconds = Seconds(Duration(timings.*kStages[i].ns));
    series.sites.find(device)->second.stages[i]->Observe(seconds);
    devices_.find(device)->second.stages[i]->Observe(seconds);
  }
}

}  // namespace inferry
