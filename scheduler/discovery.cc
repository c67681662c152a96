#include "scheduler/discovery.h"

#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <set>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engine/core/status_macros.h"
#include "engine/core/text.h"
#include "scheduler/ipc/messages.h"
#include "scheduler/worker_process.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

constexpr std::chrono::seconds kDiscoveryLimit(30);

// Follows the ICD loader: OCL_ICD_VENDORS names a folder of ICD files, or one driver.
std::vector<std::string> InstalledIcds() {
  const char* vendors = std::getenv("OCL_ICD_VENDORS");
  const char* vendor_path = std::getenv("OPENCL_VENDOR_PATH");
  std::filesystem::path folder =
      vendor_path != nullptr && *vendor_path != '\0' ? vendor_path : "/etc/OpenCL/vendors";
  std::error_code error;
  if (vendors != nullptr && *vendors != '\0') {
    if (!std::filesystem::is_directory(vendors, error)) return {vendors};
    folder = vendors;
  }
  std::set<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (entry.path().extension() == ".icd") files.insert(entry.path());
  }
  return {files.begin(), files.end()};
}

bool Matches(const DeviceSpec& device, const std::string& selector) {
  if (int number = 0; absl::SimpleAtoi(selector, &number)) return number == device.number;
  return !selector.empty() &&
         (selector == device.label || selector == (device.info.is_cpu ? "cpu" : "gpu") ||
          device.label.starts_with(selector + ".") ||
          absl::StrContains(absl::AsciiStrToLower(device.info.name),
                            absl::AsciiStrToLower(selector)));
}

bool MatchesAny(const DeviceSpec& device, absl::Span<const std::string> selectors) {
  return std::ranges::any_of(
      selectors, [&](const std::string& selector) { return Matches(device, selector); });
}

absl::Status CheckEachMatches(const std::vector<DeviceSpec>& devices,
                              absl::Span<const std::string> selectors) {
  for (const std::string& selector : selectors) {
    if (std::ranges::any_of(devices,
                            [&](const DeviceSpec& device) { return Matches(device, selector); }))
      continue;
    const auto describe = [](std::string* out, const DeviceSpec& device) {
      absl::StrAppend(out, device.number, " (", device.label, ") ", Quoted(device.info.name));
    };
    return absl::NotFoundError(absl::StrCat("no device matches ", Quoted(selector), "; there are ",
                                            absl::StrJoin(devices, ", ", describe)));
  }
  return absl::OkStatus();
}

}  // namespace

bool IsOptIn(const DeviceInfo& info) {
  return !info.is_cpu &&
         (info.name.starts_with("V3D") || absl::StrContains(info.name, "VideoCore"));
}

absl::StatusOr<std::vector<DeviceSpec>> DiscoverDevices(const WorkerOptions& options) {
  std::vector<DeviceSpec> devices;
  for (const std::string& icd : InstalledIcds()) {
    ASSIGN_OR_RETURN(const auto process, WorkerProcess::Start(options.program));
    worker::Command command;
    command.mutable_list_devices()->set_icd(icd);
    command.mutable_list_devices()->set_scratch_directory(options.scratch_directory);
    const absl::StatusOr<worker::Reply> reply = process->Call(command, {}, kDiscoveryLimit);
    if (!reply.ok()) {
      spdlog::warn("skipping the OpenCL driver {}: {}", Quoted(icd),
                   std::string(reply.status().message()));
      continue;
    }
    for (int index = 0; index < reply->devices_size(); ++index) {
      const int number = static_cast<int>(devices.size());
      const DeviceInfo info = FromMessage(reply->devices(index));
      devices.push_back(
          {number, absl::StrCat(info.is_cpu ? "cpu" : "gpu", number), info, icd, index, {}});
    }
  }
  if (devices.empty()) {
    return absl::FailedPreconditionError(
        "no OpenCL device was found. To use the CPU: sudo apt install pocl-opencl-icd. For a GPU, "
        "install its OpenCL driver; "
        "Mesa's (mesa-opencl-icd) shows a device only when RUSTICL_ENABLE names its driver");
  }
  return devices;
}

absl::StatusOr<std::vector<DeviceSpec>> SelectDevices(const std::vector<DeviceSpec>& devices,
                                                      absl::Span<const std::string> selectors) {
  RETURN_IF_ERROR(CheckEachMatches(devices, selectors));
  std::vector<DeviceSpec> selected;
  for (const DeviceSpec& device : devices) {
    if (selectors.empty() || MatchesAny(device, selectors)) selected.push_back(device);
  }
  return selected;
}

absl::StatusOr<std::vector<DeviceSpec>> ChooseDevices(const std::vector<DeviceSpec>& devices,
                                                      absl::Span<const std::string> named,
                                                      absl::Span<const std::string> required) {
  RETURN_IF_ERROR(Annotate(CheckEachMatches(devices, required), "required_devices"));
  RETURN_IF_ERROR(CheckEachMatches(devices, named));
  std::vector<DeviceSpec> chosen;
  for (const DeviceSpec& device : devices) {
    if (MatchesAny(device, required) ||
        (named.empty() ? !IsOptIn(device.info) : MatchesAny(device, named)))
      chosen.push_back(device);
  }
  if (!chosen.empty()) return chosen;
  return absl::FailedPreconditionError(
      "the only device is a Raspberry Pi's GPU, which is slower than its cores. To use the cores: "
      "sudo apt install pocl-opencl-icd. To use the GPU, name it in devices");
}

absl::Status CheckOpens(const DeviceSpec& device, const WorkerOptions& options) {
  ASSIGN_OR_RETURN(const auto process, WorkerProcess::Start(options.program));
  return process->Call(OpenCommand(device, options), {}, options.limits.open()).status();
}

absl::StatusOr<std::vector<DeviceSpec>> SplitCpus(const std::vector<DeviceSpec>& devices, int parts,
                                                  const std::vector<int>& cores) {
  if (parts == 1) return devices;
  const int core_count = static_cast<int>(cores.size());
  // Two parts are allowed even on one core, so that any machine can try several devices.
  if (parts < 1 || parts > std::max(core_count, 2) || cores.empty()) {
    return InvalidArgument("split_cpu is ", parts, ", but this process may use ", core_count,
                           " cores");
  }
  if (std::ranges::none_of(devices, [](const DeviceSpec& device) { return device.info.is_cpu; })) {
    return InvalidArgument("split_cpu is ", parts, ", but none of the devices is a CPU");
  }
  std::vector<DeviceSpec> result;
  for (const DeviceSpec& device : devices) {
    if (!device.info.is_cpu) {
      result.push_back(device);
      continue;
    }
    for (int part = 0; part < parts; ++part) {
      const int first = part * core_count / parts;
      DeviceSpec& spec = result.emplace_back(device);
      absl::StrAppend(&spec.label, ".", part);
      spec.cores.assign(cores.begin() + first,
                        cores.begin() + std::max(first + 1, (part + 1) * core_count / parts));
      spec.info.compute_units = static_cast<int>(spec.cores.size());
    }
  }
  return result;
}

std::vector<int> UsableCores() {
  std::vector<int> cores;
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof(set), &set) != 0) return cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &set)) cores.push_back(core);
  }
  return cores;
}

worker::Command OpenCommand(const DeviceSpec& device, const WorkerOptions& options) {
  worker::Command command;
  worker::OpenDevice& open = *command.mutable_open_device();
  open.set_icd(device.icd);
  open.set_cache_directory(options.cache_directory);
  open.set_cache_bytes(options.cache_bytes);
  open.set_scratch_directory(options.scratch_directory);
  open.set_index(device.index);
  open.mutable_cores()->Add(device.cores.begin(), device.cores.end());
  open.set_transfer_mode(static_cast<int>(options.transfer));
  return command;
}

}  // namespace inferry
