#include "server/service/status_report.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engine/device/kernel_option_names.h"
#include "nlohmann/json.hpp"
#include "server/base/sha256.h"

namespace inferry {
namespace {

using Json = nlohmann::ordered_json;

// A digest of the settings and labels that shape the answer to an image.
std::string PhotoDigest(const ServedModel& model) {
  if (!model.vision.input.ok()) return "";
  return Sha256(absl::StrCat(model.settings.photo.SerializeAsString(), "\n",
                             absl::StrJoin(model.vision.labels, "\n")));
}

}  // namespace

std::string WriteStatusReport(const ModelTable& table, const Metrics& metrics, bool is_ready) {
  Metrics::Snapshot totals = metrics.TakeSnapshot();
  Json report = {{"version", INFERRY_VERSION},
                 {"ready", is_ready},
                 {"models", Json::array()},
                 {"devices", Json::array()}};
  const ModelSettings absent;
  const auto add_model = [&](const std::string& name, const ModelTable::ModelStatus& status,
                             const ServedModel* model) {
    const VisionConfig* vision = model != nullptr ? &model->vision : nullptr;
    Json entry = {{"name", name},
                  {"version", status.version},
                  {"state", IndexName(status.state)},
                  {"reason", status.reason},
                  {"sha256", model != nullptr ? model->sha256 : ""}};
    entry["queue_items"] = totals.models[name].queue_items;
    entry["requests"] = totals.models[name].requests;
    entry["failures"] = totals.models[name].failures;
    const bool has_decoder = vision != nullptr && vision->decoder != nullptr;
    entry["decoder"] = has_decoder ? std::string(vision->decoder->name) : "";
    entry["photo_problem"] = vision != nullptr ? std::string(vision->status().message()) : "";
    entry["photo_sha256"] = model != nullptr ? PhotoDigest(*model) : "";
    entry["max_results"] = has_decoder ? vision->options.max_results : 0;
    const ModelSettings& settings = model != nullptr ? model->settings : absent;
    entry["precision"] = NameOf(settings.kernels.precision);
    entry["text_task"] = settings.text != nullptr ? NameOf(settings.text->task) : "";
    entry["pads_with_zeros"] = settings.queue.padding == PaddingMode::kZeros;
    entry["pad_multiple"] = settings.queue.pad_multiple;
    report["models"].push_back(entry);
  };
  for (const auto& [name, row] : table.Rows()) {
    for (const auto& [number, model] : row.serving)
      add_model(name, {absl::StrCat(number), ModelState::kReady}, model.get());
    for (const ModelTable::ModelStatus& status : row.unserved) add_model(name, status, nullptr);
  }
  for (const auto& [label, device] : totals.devices) {
    Json entry = {{"label", label},
                  {"name", device.name},
                  {"driver", device.driver},
                  {"up", device.is_up},
                  {"memory_bytes", device.memory_bytes},
                  {"restarts", device.restarts},
                  {"batches", device.batches}};
    for (const auto& [stage, seconds] : device.stage_seconds) entry[stage + "_seconds"] = seconds;
    report["devices"].push_back(entry);
  }
  return report.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace inferry
