#include "server/service/status_report.h"

#include <openssl/sha.h>

#include <array>
#include <map>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"

namespace inferry {
namespace {

using Json = nlohmann::ordered_json;

struct Totals {
  std::map<std::string, Json> devices;
  std::map<std::string, std::map<std::string, int64_t>> models;
};

void Add(const std::string& name, const prometheus::ClientMetric& series, Totals& totals) {
  std::map<std::string, std::string> labels;
  for (const auto& label : series.label) labels[label.name] = label.value;
  const auto device = [&]() -> Json& { return totals.devices[labels["device"]]; };
  const auto gauge = static_cast<int64_t>(series.gauge.value);
  const auto counter = static_cast<int64_t>(series.counter.value);
  if (name == "inferry_device_info") {
    device()["label"] = labels["device"];
    device()["name"] = labels["name"];
    device()["driver"] = labels["driver"];
  } else if (name == "inferry_worker_up") {
    device()["up"] = gauge != 0;
  } else if (name == "inferry_device_memory_bytes") {
    device()["memory_bytes"] = gauge;
  } else if (name == "inferry_worker_restarts_total") {
    device()["restarts"] = counter;
  } else if (name == "inferry_device_stage_seconds") {
    device()["batches"] = series.histogram.sample_count;
    device()[labels["stage"] + "_seconds"] = series.histogram.sample_sum;
  } else if (name == "inferry_queue_items") {
    totals.models[labels["model"]]["queue_items"] = gauge;
  } else if (name == "inferry_requests_total") {
    totals.models[labels["model"]]["requests"] += counter;
    if (labels["code"] != "OK") totals.models[labels["model"]]["failures"] += counter;
  }
}

// Of what an answer to a photo depends on beside the model's file.
std::string PhotoDigest(const ServedModel& model) {
  if (!model.photo.input.ok()) return "";
  const std::string text = absl::StrCat(model.settings.photo.SerializeAsString(), "\n",
                                        absl::StrJoin(model.photo.labels, "\n"));
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

}  // namespace

std::string WriteStatusReport(const ModelTable& table, const Metrics& metrics, bool is_ready) {
  Totals totals;
  for (const prometheus::MetricFamily& family : metrics.registry()->Collect()) {
    for (const prometheus::ClientMetric& series : family.metric) Add(family.name, series, totals);
  }
  Json report = {{"version", INFERRY_VERSION},
                 {"ready", is_ready},
                 {"models", Json::array()},
                 {"devices", Json::array()}};
  const ModelSettings absent;
  const auto add_model = [&](const std::string& name, const ModelTable::ModelStatus& standing,
                             const ServedModel* model) {
    const VisionConfig* vision = model != nullptr ? &model->photo : nullptr;
    Json entry = {{"name", name},
                  {"version", standing.version},
                  {"state", standing.state},
                  {"reason", standing.reason},
                  {"sha256", model != nullptr ? model->sha256 : ""}};
    for (const char* key : {"queue_items", "requests", "failures"})
      entry[key] = totals.models[name][key];
    const bool has_decoder = vision != nullptr && vision->decoder != nullptr;
    entry["decoder"] = has_decoder ? std::string(vision->decoder->name) : "";
    entry["photo_problem"] = vision != nullptr ? std::string(vision->status().message()) : "";
    entry["photo_sha256"] = model != nullptr ? PhotoDigest(*model) : "";
    entry["max_results"] = has_decoder ? vision->options.max_results : 0;
    const ModelSettings& settings = model != nullptr ? model->settings : absent;
    entry["precision"] = settings.kernels.precision == Precision::kFp16 ? "fp16" : "fp32";
    entry["pads_with_zeros"] = settings.queue.padding == PaddingMode::kZeros;
    entry["pad_multiple"] = settings.queue.pad_multiple;
    report["models"].push_back(entry);
  };
  for (const auto& [name, row] : table.Rows()) {
    for (const auto& [number, model] : row.serving)
      add_model(name, {absl::StrCat(number), "READY"}, model.get());
    for (const ModelTable::ModelStatus& absence : row.absences) add_model(name, absence, nullptr);
  }
  for (const auto& [label, device] : totals.devices) report["devices"].push_back(device);
  return report.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace inferry
