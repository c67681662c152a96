#include "scheduler/devices/discovery.h"

#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <set>
#include <system_error>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "scheduler/devices/worker_process.h"
#include "scheduler/ipc/messages.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

constexpr std::chrono::seconds kDiscoveryLimit(30);
constexpr char kSystemIcds[] = "/etc/OpenCL/vendors";

// Follows the ICD loaders: OCL_ICD_VENDORS names a folder of ICD files, or one driver, and
// OCL_ICD_FILENAMES lists more libraries.
std::vector<std::string> InstalledIcds() {
  const char* vendors = std::getenv("OCL_ICD_VENDORS");
  const char* vendor_path = std::getenv("OPENCL_VENDOR_PATH");
  std::filesystem::path folder =
      vendor_path != nullptr && *vendor_path != '\0' ? vendor_path : kSystemIcds;
  std::error_code error;
  if (vendors != nullptr && *vendors != '\0') {
    if (!std::filesystem::is_directory(vendors, error)) return {vendors};
    folder = vendors;
  }
  std::set<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (entry.path().extension() == ".icd") files.insert(entry.path());
  }
  std::vector<std::string> icds(files.begin(), files.end());
  if (const char* libraries = std::getenv("OCL_ICD_FILENAMES")) {
    for (const absl::string_view library : absl::StrSplit(libraries, ':', absl::SkipEmpty()))
      icds.emplace_back(library);
  }
  // A container gets NVIDIA's device nodes and library, but not its ICD file. It goes last, so that
  // the other devices keep their numbers.
  const auto is_nvidia = [](const std::string& file) { return absl::StrContains(file, "nvidia"); };
  if (folder == kSystemIcds && std::filesystem::exists("/dev/nvidiactl", error) &&
      std::ranges::none_of(icds, is_nvidia))
    icds.emplace_back("libnvidia-opencl.so.1");
  return icds;
}

std::vector<ListedDevice> Listed(const std::vector<DeviceSpec>& devices) {
  std::vector<ListedDevice> listed;
  listed.reserve(devices.size());
  for (const DeviceSpec& device : devices)
    listed.push_back({device.number, device.label, device.info});
  return listed;
}

std::vector<DeviceSpec> At(const std::vector<DeviceSpec>& devices, const std::vector<int>& places) {
  std::vector<DeviceSpec> taken;
  taken.reserve(places.size());
  for (const int place : places) taken.push_back(devices[place]);
  return taken;
}

// We cannot pin a software rasteriser's threads to cores.
bool CanSplit(const DeviceSpec& device) {
  return device.info.is_cpu && !device.info.is_software_rasteriser;
}

}  // namespace

absl::StatusOr<std::vector<DeviceSpec>> DiscoverDevices(const WorkerOptions& options,
                                                        std::vector<std::string>* skipped,
                                                        int cancel_fd) {
  std::vector<DeviceSpec> devices;
  for (const std::string& icd : InstalledIcds()) {
    ASSIGN_OR_RETURN(const auto process, WorkerProcess::Start(options.program));
    worker::Command command;
    command.mutable_list_devices()->set_icd(icd);
    command.mutable_list_devices()->set_scratch_directory(options.scratch_directory);
    const absl::StatusOr<worker::Reply> reply =
        process->Call(command, {}, kDiscoveryLimit, cancel_fd);
    if (absl::IsCancelled(reply.status())) return reply.status();
    if (!reply.ok()) {
      const std::string fault = absl::StrCat(Quoted(icd), ": ", reply.status().message());
      spdlog::warn("skipping the OpenCL driver {}", fault);
      if (skipped != nullptr) skipped->push_back(fault);
      continue;
    }
    for (int index = 0; index < reply->devices_size(); ++index) {
      const auto [number, label, info] =
          ListAs(static_cast<int>(devices.size()), FromMessage(reply->devices(index)));
      devices.push_back({number, label, info, icd, index, {}});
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

std::vector<DeviceStanding> StandingsOf(const std::vector<DeviceSpec>& devices) {
  return StandingsOf(Listed(devices));
}

absl::StatusOr<std::vector<DeviceSpec>> SelectDevices(const std::vector<DeviceSpec>& devices,
                                                      absl::Span<const std::string> selectors) {
  ASSIGN_OR_RETURN(const std::vector<int> places, FindNamedDevices(Listed(devices), selectors));
  return At(devices, places);
}

absl::StatusOr<std::vector<DeviceSpec>> ChooseDevices(const std::vector<DeviceSpec>& devices,
                                                      absl::Span<const std::string> named,
                                                      absl::Span<const std::string> required) {
  ASSIGN_OR_RETURN(const std::vector<int> places,
                   FindDevicesToUse(Listed(devices), named, required));
  const DeviceStanding first = StandingsOf(devices)[places[0]];
  if (named.empty() && first.is_default && !first.remark.empty())
    spdlog::warn("{} {}", Quoted(devices[places[0]].info.name), first.remark);
  return At(devices, places);
}

absl::Status CheckOpens(const DeviceSpec& device, const WorkerOptions& options, int cancel_fd) {
  ASSIGN_OR_RETURN(const auto process, WorkerProcess::Start(options.program));
  return process->Call(OpenCommand(device, options), {}, options.limits.open(), cancel_fd).status();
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
  if (std::ranges::none_of(devices, CanSplit)) {
    return InvalidArgument(
        "split_cpu is ", parts,
        ", but none of the devices is a CPU; a software rasteriser is not split");
  }
  std::vector<DeviceSpec> result;
  for (const DeviceSpec& device : devices) {
    if (!CanSplit(device)) {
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
  open.set_build_limit_seconds(Seconds(options.limits.build));
  open.set_index(device.index);
  open.mutable_cores()->Add(device.cores.begin(), device.cores.end());
  open.set_transfer_mode(static_cast<int>(options.transfer));
  return command;
}

}  // namespace inferry
