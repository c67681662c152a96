// `inferry devices --report`. Each check has a worker of its own, so a driver that crashes or hangs
// costs only that check.

#include <sys/utsname.h>

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "clients/cli/io/commands.h"
#include "clients/cli/io/json.h"
#include "clients/cli/local/devices.h"
#include "clients/cli/local/local.h"
#include "clients/cli/local/report_tables.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "scheduler/devices/driver_advice.h"
#include "scheduler/devices/worker_process.h"
#include "scheduler/ipc/messages.h"

namespace inferry {
namespace {

std::string DescribeSystem() {
  utsname system = {};
  uname(&system);
  return Printable(absl::StrCat(system.sysname, " ", system.release, " ", system.machine));
}

std::vector<std::pair<std::string, KernelOptions>> KernelsToCheck(const DeviceInfo& info) {
  std::vector<std::pair<std::string, KernelOptions>> all;
  if (info.is_cpu && !info.is_software_rasteriser) all.push_back({"wide", {Family::kWide}});
  all.push_back({"grid", {Family::kGrid, Precision::kFp32, StorageKind::kBuffer}});
  all.push_back({"grid, fp16", {Family::kGrid, Precision::kFp16, StorageKind::kBuffer}});
  if (info.max_image_width > 0)
    all.push_back({"grid, images", {Family::kGrid, Precision::kFp32, StorageKind::kImage}});
  return all;
}

class Reporter {
 public:
  Reporter(WorkerOptions workers, Duration limit) : workers_(std::move(workers)), limit_(limit) {}

  Json Report(const DeviceSpec& device, const DeviceStanding& standing) {
    const DeviceInfo& info = device.info;
    Json report = ToJson(device, standing);
    report["limits"] = {{"work_group_size", info.max_work_group_size},
                        {"local_memory_bytes", info.local_memory_bytes},
                        {"allocation_bytes", info.max_buffer_bytes},
                        {"image_width", info.max_image_width},
                        {"image_height", info.max_image_height},
                        {"int64", info.has_int64},
                        {"half_arithmetic", info.has_half_arithmetic}};
    AddCopies(device, report);
    for (const auto& [name, kernels] : KernelsToCheck(info))
      report["checks"].push_back(Check(device, name, kernels));
    return report;
  }

  int failures() const { return failures_; }

 private:
  absl::StatusOr<worker::Reply> Ask(const DeviceSpec& device, TransferMode transfer,
                                    const worker::Command& command) const {
    WorkerOptions options = workers_;
    options.transfer = transfer;
    ASSIGN_OR_RETURN(const auto process, WorkerProcess::Start(options.program));
    RETURN_IF_ERROR(Annotate(process->Call(OpenCommand(device, options), {}, limit_).status(),
                             "opening the device"));
    return process->Call(command, {}, limit_);
  }

  void AddFailure(const absl::Status& status, Json& part) {
    part["failure"] = std::string(status.message());
    ++failures_;
  }

  void AddCopies(const DeviceSpec& device, Json& report) {
    worker::Command command;
    command.mutable_time_transfers();
    const absl::StatusOr<worker::Reply> reply = Ask(device, TransferMode::kCopy, command);
    if (!reply.ok()) return AddFailure(reply.status(), report["copies"]);
    const worker::TransferCheck& result = reply->transfers();
    report["limits"]["event_times"] = result.has_event_times();
    report["copies"] = {{"h2d_gb_per_second", result.h2d_bytes_per_second() / 1e9},
                        {"d2h_gb_per_second", result.d2h_bytes_per_second() / 1e9},
                        {"pinned", result.is_pinned()}};
  }

  Json Check(const DeviceSpec& device, const std::string& name, const KernelOptions& kernels) {
    worker::Command command;
    *command.mutable_check_kernels()->mutable_kernels() = ToMessage(kernels);
    const absl::StatusOr<worker::Reply> reply = Ask(device, TransferMode::kAuto, command);
    Json check = {{"name", name}, {"layers", Json::array()}, {"notes", Json::array()}};
    if (!reply.ok()) {
      AddFailure(reply.status(), check);
      return check;
    }
    if (!reply->kernels().empty()) check["kernels"] = Printable(reply->kernels());
    check["notes"] = ReadWarnings(*reply);
    for (const worker::LayerCheck& layer : reply->layers()) {
      const bool is_right = layer.error() <= layer.tolerance();
      failures_ += is_right ? 0 : 1;
      Json& row = check["layers"].emplace_back(Json{{"name", Printable(layer.name())},
                                                    {"ok", is_right},
                                                    {"error", layer.error()},
                                                    {"tolerance", layer.tolerance()}});
      const auto ns = static_cast<double>(layer.ns());
      if (ns > 0) row["median_ms"] = ns / 1e6;
      if (ns > 0 && layer.multiply_adds() > 0)
        row["gflops"] = 2 * static_cast<double>(layer.multiply_adds()) / ns;
    }
    return check;
  }

  WorkerOptions workers_;
  Duration limit_;
  int failures_ = 0;
};

}  // namespace

absl::Status ReportDevices(const ReportOptions& options, bool json) {
  // No cache folder, so that earlier runs' tuning and fallbacks have no effect.
  ASSIGN_OR_RETURN(const WorkerOptions workers, LocalWorkerOptions({}));
  std::vector<std::string> failed_drivers;
  const auto discovered = DiscoverDevicesAndAdvise(workers, &failed_drivers);
  if (failed_drivers.empty()) RETURN_IF_ERROR(discovered.status());
  const std::vector<DeviceSpec> found = discovered.value_or(std::vector<DeviceSpec>());
  std::vector<DeviceSpec> devices = found;
  if (!options.device.empty()) {
    ASSIGN_OR_RETURN(devices, SelectDevices(found, {options.device}));
    failed_drivers.clear();
  }

  Json report = {{"version", INFERRY_VERSION},
                 {"system", DescribeSystem()},
                 {"failed_drivers", failed_drivers},
                 {"devices", Json::array()}};
  if (!json) PrintReportHeading(report);
  const std::vector<DeviceStanding> standings = StandingsOf(found);
  Reporter reporter(workers, FromSeconds(options.limit_seconds));
  for (const DeviceSpec& device : devices) {
    const Json& entry =
        report["devices"].emplace_back(reporter.Report(device, standings[device.number]));
    if (!json) PrintDeviceTables(entry);
  }
  if (json) PrintJson(report);
  const int64_t failures = reporter.failures() + std::ssize(failed_drivers);
  return failures == 0 ? absl::OkStatus()
                       : absl::DataLossError(absl::StrCat(failures, " of the checks failed"));
}

}  // namespace inferry
