#include "clients/cli/remote/job/totals.h"

#include <algorithm>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "clients/cli/io/table.h"
#include "engine/tensor/shape.h"

namespace inferry {
namespace {

constexpr std::array<const char*, 3> kStages = {"h2d", "compute", "d2h"};
// Well above the number of requests in flight.
constexpr size_t kRememberedBatches = 1024;

int64_t ToThreeDigits(int64_t value) {
  int64_t step = 1;
  while (value / step >= 1000) step *= 10;
  return (value + step / 2) / step * step;
}

std::string DeviceTable(const Json& devices) {
  Table table("lrrrlrrrrr", {"device", "batches", "items", "items/s", "ms", "min", "mean", "median",
                             "p99", "max"});
  for (const Json& device : devices) {
    Table::Row row = {device["device"], device["batches"].dump(), device["items"].dump(),
                      absl::StrFormat("%.2f", device["items_per_second"].get<double>())};
    for (const char* stage : kStages) {
      row.emplace_back(stage);
      for (const Json& value : device[absl::StrCat(stage, "_ms")])
        row.push_back(absl::StrFormat("%.3f", value.get<double>()));
      table.Add(std::exchange(row, Table::Row(4)));
    }
  }
  return table.ToString();
}

}  // namespace

void DurationStats::Add(int64_t microseconds) {
  ++counts_[ToThreeDigits(microseconds)];
  ++count_;
  sum_ += microseconds;
  min_ = std::min(min_, microseconds);
  max_ = std::max(max_, microseconds);
}

int64_t DurationStats::Percentile(int64_t percent) const {
  auto rank = CeilDiv<int64_t>(count_ * percent, 100);
  for (const auto& [value, count] : counts_) {
    rank -= count;
    if (rank <= 0) return std::clamp(value, min_, max_);
  }
  return max_;
}

Json DurationStats::ToJson() const {
  const auto milliseconds = [](int64_t value) { return static_cast<double>(value) / 1000; };
  return {{"min", milliseconds(min_)},
          {"mean", milliseconds(sum_) / static_cast<double>(count_)},
          {"median", milliseconds(Percentile(50))},
          {"p99", milliseconds(Percentile(99))},
          {"max", milliseconds(max_)}};
}

void Totals::Add(const Outcome::Part& part) {
  const auto figure = [&](const std::string& key) {
    const auto found = part.figures.find(key);
    return found == part.figures.end() ? 0 : found->second;
  };
  Device& device = devices_[part.device];
  device.items += part.items;
  const std::pair batch(figure("batch_id"), figure("compute_us"));
  // The id is 0 if the server does not number its batches.
  if (batch.first > 0 && std::ranges::count(device.recent_batches, batch) > 0) return;
  device.recent_batches.push_back(batch);
  if (device.recent_batches.size() > kRememberedBatches) device.recent_batches.pop_front();
  ++device.batches;
  for (size_t i = 0; i < kStages.size(); ++i)
    device.stages[i].Add(figure(absl::StrCat(kStages[i], "_us")));
}

Json Totals::ToJson(double seconds) const {
  Json devices = Json::array();
  int64_t items = 0;
  for (const auto& [label, device] : devices_) {
    items += device.items;
    Json entry = {{"device", label},
                  {"batches", device.batches},
                  {"items", device.items},
                  {"items_per_second", static_cast<double>(device.items) / seconds}};
    for (size_t i = 0; i < kStages.size(); ++i)
      entry[absl::StrCat(kStages[i], "_ms")] = device.stages[i].ToJson();
    devices.push_back(entry);
  }
  return {{"files", files},
          {"done", done},
          {"resumed", resumed},
          {"failed", failed},
          {"other_files", other_files},
          {"result_folders", result_folders},
          {"seconds", seconds},
          {"items", items},
          {"items_per_second", static_cast<double>(items) / seconds},
          {"devices", devices}};
}

void Totals::Print(double seconds, bool json) const {
  const Json report = ToJson(seconds);
  if (json) return PrintJson(report);
  if (!devices_.empty()) std::cout << DeviceTable(report["devices"]);
  std::cout << absl::StrFormat("%d of %d files done in %.1f s, %.2f items/s", done, files, seconds,
                               report["items_per_second"].get<double>());
  if (resumed > 0) std::cout << "; " << resumed << " were done before";
  if (failed > 0) std::cout << "; " << failed << " failed";
  if (other_files > 0) std::cout << "; " << other_files << " of other kinds left out";
  if (result_folders > 0) std::cout << "; folders of results left out: " << result_folders;
  std::cout << "\n";
}

}  // namespace inferry
