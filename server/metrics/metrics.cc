#include "server/metrics/metrics.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "prometheus/text_serializer.h"
#include "scheduler/api/queue_full.h"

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

// Their counters start at 0, since Prometheus sees no increase in a series that appears at 1.
constexpr absl::StatusCode kUsualFailures[] = {
    absl::StatusCode::kCancelled,        absl::StatusCode::kInvalidArgument,
    absl::StatusCode::kDeadlineExceeded, absl::StatusCode::kResourceExhausted,
    absl::StatusCode::kInternal,         absl::StatusCode::kUnavailable,
};

Buckets SecondsBuckets() {
  return {1e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025,
          0.05, 0.1,  0.25,   0.5,  1,    2.5,    5,    10,   30};
}

prometheus::Summary::Quantiles Quantiles() { return {{0.5, 0.02}, {0.9, 0.01}, {0.99, 0.001}}; }

// The registry hands out the same family for the same name.
template <typename Builder>
auto& FamilyOf(prometheus::Registry& registry, Builder builder, const std::string& name,
               const std::string& help) {
  return builder.Name("inferry_" + name).Help(help).Register(registry);
}

template <typename Builder, typename... Arguments>
auto* Series(prometheus::Registry& registry, Builder builder, const std::string& name,
             const std::string& help, const Labels& labels, Arguments&&... arguments) {
  return &FamilyOf(registry, std::move(builder), name, help)
              .Add(labels, std::forward<Arguments>(arguments)...);
}

prometheus::Counter& QueueFull(prometheus::Registry& registry, const std::string& model) {
  return *Series(registry, prometheus::BuildCounter(), "queue_full_total",
                 "Requests refused or displaced because the queue was full", {{"model", model}});
}

prometheus::Family<prometheus::Gauge>& LoadFailures(prometheus::Registry& registry) {
  return FamilyOf(registry, prometheus::BuildGauge(), "model_load_failed",
                  "Whether the latest try to load the model failed");
}

}  // namespace

using prometheus::BuildCounter;
using prometheus::BuildGauge;
using prometheus::BuildHistogram;
using prometheus::BuildSummary;

Metrics::Metrics(const std::vector<DeviceSpec>& devices, std::shared_ptr<const MemoryLedger> memory)
    : memory_(std::move(memory)) {
  prometheus::Registry& registry = *registry_;
  Series(registry, BuildGauge(), "build_info", "The running version",
         {{"version", INFERRY_VERSION}})
      ->Set(1);
  Series(registry, BuildGauge(), "memory_limit_bytes", "Host memory for the daemon and its workers",
         {})
      ->Set(static_cast<double>(memory_->limit()));
  memory_claimed_ = Series(registry, BuildGauge(), "memory_claimed_bytes",
                           "The part of that limit that is in use", {});
  Requests("", absl::StatusCode::kNotFound);
  for (const DeviceSpec& device : devices) {
    Series(registry, BuildGauge(), "device_info", "A device in use",
           {{"device", device.label}, {"name", device.info.name}, {"driver", device.info.driver}})
        ->Set(1);
    const Labels labels = {{"device", device.label}};
    DeviceSeries& series = devices_[device.label];
    series.info = device.info;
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

std::string Metrics::Page() const {
  memory_claimed_->Set(static_cast<double>(memory_->claimed()));
  return prometheus::TextSerializer().Serialize(registry_->Collect());
}

prometheus::Counter& Metrics::Requests(const std::string& model, absl::StatusCode code) {
  const std::lock_guard lock(mutex_);
  prometheus::Counter*& counter = requests_[{model, code}];
  if (counter == nullptr)
    counter =
        Series(*registry_, BuildCounter(), "requests_total", "Inference requests by gRPC status",
               {{"model", model}, {"code", absl::StatusCodeToString(code)}});
  return *counter;
}

Metrics::Snapshot Metrics::TakeSnapshot() const {
  const auto value = [](const auto* series) { return static_cast<int64_t>(series->Value()); };
  Snapshot snapshot;
  for (const auto& [label, series] : devices_) {
    Snapshot::Device& device =
        snapshot.devices[label] = {series.info.name, series.info.driver, value(series.up) != 0,
                                   value(series.memory), value(series.restarts)};
    for (size_t i = 0; i < kStageCount; ++i) {
      const auto histogram = series.stages[i]->Collect().histogram;
      device.batches = histogram.sample_count;
      device.stage_seconds[kStages[i].name] = histogram.sample_sum;
    }
  }
  const std::lock_guard lock(mutex_);
  for (const auto& [key, counter] : requests_) {
    Snapshot::Model& model = snapshot.models[key.first];
    const int64_t count = value(counter);
    model.requests += count;
    if (key.second != absl::StatusCode::kOk) model.failures += count;
  }
  for (const auto& [name, gauge] : queue_gauges_) snapshot.models[name].queue_items = value(gauge);
  return snapshot;
}

void Metrics::OnLoadEnded(const std::string& model, bool has_failed) {
  LoadFailures(*registry_).Add({{"model", model}}).Set(has_failed ? 1 : 0);
}

void Metrics::OnUnloaded(const std::string& model) {
  auto& family = LoadFailures(*registry_);
  family.Remove(&family.Add({{"model", model}}));
}

std::vector<std::string> Metrics::DevicesDown() const {
  std::vector<std::string> labels;
  for (const auto& [label, series] : devices_) {
    if (series.up->Value() == 0) labels.push_back(label);
  }
  return labels;
}

void Metrics::OnWorkerState(absl::string_view device, bool up) {
  devices_.find(device)->second.up->Set(up ? 1 : 0);
}

void Metrics::OnWorkerRestart(absl::string_view device) {
  devices_.find(device)->second.restarts->Increment();
}

void Metrics::OnDeviceMemory(absl::string_view device, uint64_t bytes) {
  devices_.find(device)->second.memory->Set(static_cast<double>(bytes));
}

template <typename Builder, typename... Arguments>
auto* ModelMetrics::Hold(Builder builder, const std::string& name, const std::string& help,
                         Labels labels, Arguments&&... arguments) {
  labels["model"] = model_;
  const std::lock_guard lock(metrics_.mutex_);
  auto& family = FamilyOf(*metrics_.registry_, std::move(builder), name, help);
  auto* series = &family.Add(labels, std::forward<Arguments>(arguments)...);
  ++metrics_.uses_[series].holders;
  removers_[series] = [&family, series] { family.Remove(series); };
  return series;
}

ModelMetrics::ModelMetrics(Metrics& metrics, std::string model, bool is_ensemble)
    : metrics_(metrics), model_(std::move(model)) {
  request_seconds_ =
      Hold(BuildHistogram(), "request_seconds",
           "Time from arrival to answer, of successful requests", {}, SecondsBuckets());
  queue_seconds_ = Hold(BuildHistogram(), "queue_seconds",
                        "Time that a request waited for a device", {}, SecondsBuckets());
  batch_size_ = Hold(BuildHistogram(), "batch_size", "Items in a batch", {},
                     Buckets{1, 2, 4, 8, 16, 32, 64, 128});
  padding_ratio_ =
      Hold(BuildHistogram(), "batch_padding_ratio", "Share of a batch's input that is padding", {},
           Buckets{0, 0.05, 0.1, 0.25, 0.5, 0.75});
  queue_items_ = Hold(BuildGauge(), "queue_items", "Items that wait for a device", {});
  successes_ = &metrics_.Requests(model_, absl::StatusCode::kOk);
  for (const absl::StatusCode code : kUsualFailures) metrics_.Requests(model_, code);
  QueueFull(*metrics_.registry_, model_);
  for (const auto& [device, unused] : metrics_.devices_) {
    if (is_ensemble) break;
    SiteSeries& site = sites_[device];
    site.warm = Hold(BuildGauge(), "model_warm", "Whether the device can run the model now",
                     {{"device", device}});
    site.standby = Hold(BuildGauge(), "model_standby",
                        "Whether the device loads the model on demand", {{"device", device}});
    for (const auto& [gauge, part] :
         {std::pair(&site.fixed_cost, "fixed"), {&site.item_cost, "item"}}) {
      *gauge = Hold(BuildGauge(), "device_cost_seconds",
                    "Learned time of a batch: its fixed part, and that of each item",
                    {{"device", device}, {"part", part}});
    }
    for (size_t i = 0; i < Metrics::kStageCount; ++i) {
      site.stages[i] = Hold(BuildSummary(), absl::StrCat("device_", kStages[i].name, "_seconds"),
                            kStages[i].help, {{"device", device}}, Quantiles());
    }
  }
  const std::lock_guard lock(metrics_.mutex_);
  metrics_.queue_gauges_.emplace(model_, queue_items_);
}

ModelMetrics::~ModelMetrics() {
  const std::lock_guard lock(metrics_.mutex_);
  metrics_.queue_gauges_.erase(metrics_.queue_gauges_.find(model_));
  for (const auto& [series, remove] : removers_) {
    if (--metrics_.uses_[series].holders > 0) continue;
    metrics_.uses_.erase(series);
    remove();
  }
}

void ModelMetrics::OnLoaded(int64_t version, const std::string& sha256) {
  Hold(BuildGauge(), "model_info", "A loaded model",
       {{"version", absl::StrCat(version)}, {"sha256", sha256}})
      ->Set(1);
}

void ModelMetrics::OnRequest(const absl::StatusOr<InferResponse>& response, Duration duration) {
  statistics_.AddRequest(response, duration);
  if (IsQueueFull(response.status())) QueueFull(*metrics_.registry_, model_).Increment();
  if (!response.ok()) return metrics_.Requests(model_, response.status().code()).Increment();
  successes_->Increment();
  request_seconds_->Observe(Seconds(duration));
  queue_seconds_->Observe(Seconds(response->stats.queued));
}

void ModelMetrics::OnWarm(absl::string_view device, bool warm) {
  SetShared(sites_.find(device)->second.warm, warm);
}

void ModelMetrics::OnStandby(absl::string_view device, bool stands_by) {
  SetShared(sites_.find(device)->second.standby, stands_by);
}

void ModelMetrics::SetShared(prometheus::Gauge* gauge, bool is_on) {
  const std::lock_guard lock(metrics_.mutex_);
  gauge->Set((metrics_.uses_[gauge].count += is_on ? 1 : -1) > 0 ? 1 : 0);
}

void ModelMetrics::OnCost(absl::string_view device, Duration fixed, Duration item) {
  const SiteSeries& site = sites_.find(device)->second;
  site.fixed_cost->Set(Seconds(fixed));
  site.item_cost->Set(Seconds(item));
}

void ModelMetrics::OnQueueItems(int64_t items) {
  queue_items_->Increment(static_cast<double>(items - std::exchange(queued_, items)));
}

void ModelMetrics::OnBatch(absl::string_view device, int64_t items, double padding_ratio,
                           const Timings& timings) {
  statistics_.AddBatch(items, timings);
  batch_size_->Observe(static_cast<double>(items));
  padding_ratio_->Observe(padding_ratio);
  for (size_t i = 0; i < Metrics::kStageCount; ++i) {
    const double seconds = Seconds(Duration(timings.*kStages[i].ns));
    sites_.find(device)->second.stages[i]->Observe(seconds);
    metrics_.devices_.find(device)->second.stages[i]->Observe(seconds);
  }
}

}  // namespace inferry
