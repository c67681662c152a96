#include "scheduler/devices/driver_advice.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <system_error>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

struct GpuFamily {
  const char* kernel_drivers;
  const char* marks;  // Words, one of which is in the OpenCL device or driver name.
  const char* remedy;
  bool is_opt_in = false;
};

constexpr GpuFamily kFamilies[] = {
    {"i915 xe", "Intel",
     "install intel-opencl-icd, or mesa-opencl-icd and set RUSTICL_ENABLE=iris"},
    {"amdgpu radeon", "AMD Radeon gfx",
     "install rocm-opencl-icd, or mesa-opencl-icd and set RUSTICL_ENABLE=radeonsi"},
    {"nvidia nvidia-drm", "NVIDIA", "install nvidia-opencl-icd"},
    {"nouveau", "NV", "install mesa-opencl-icd and set RUSTICL_ENABLE=nouveau"},
    {"panfrost panthor", "Mali", "install mesa-opencl-icd and set RUSTICL_ENABLE=panfrost"},
    {"mali", "Mali", "install the board maker's libmali, with an ICD file in /etc/OpenCL/vendors"},
    {"msm msm_dpu adreno", "Adreno FD", "install mesa-opencl-icd and set RUSTICL_ENABLE=freedreno"},
    {"v3d", "V3D",
     "the cores are faster; to use it all the same, install mesa-opencl-icd 24.2 or later, set "
     "RUSTICL_ENABLE=v3d and name it in devices",
     true},
};

std::vector<std::string> Words(const char* list) { return absl::StrSplit(list, ' '); }

// Maps each GPU node under /dev to its kernel driver.
std::map<std::string, std::string> GpuNodes(const fs::path& root) {
  std::map<std::string, std::string> nodes;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(root / "dev/dri", ignored)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with("renderD")) continue;
    nodes["dri/" + name] =
        fs::read_symlink(root / "sys/class/drm" / name / "device/driver", ignored).filename();
  }
  if (fs::exists(root / "dev/mali0", ignored)) nodes["mali0"] = "mali";
  return nodes;
}

bool IsOf(const GpuFamily& family, const DeviceInfo& info) {
  return !info.is_cpu && std::ranges::any_of(Words(family.marks), [&](const std::string& mark) {
    return absl::StrContains(info.name, mark) || absl::StrContains(info.driver, mark);
  });
}

}  // namespace

std::vector<DriverAdvice> AdviseOnUnusedGpus(const std::vector<DeviceSpec>& devices,
                                             const fs::path& root) {
  std::vector<DriverAdvice> advice;
  for (const auto& [node, driver] : GpuNodes(root)) {
    // Render nodes that match no family belong to displays and virtual machines.
    for (const GpuFamily& family : kFamilies) {
      if (std::ranges::count(Words(family.kernel_drivers), driver) == 0 ||
          std::ranges::any_of(devices,
                              [&](const DeviceSpec& device) { return IsOf(family, device.info); }))
        continue;
      const bool may_open = access((root / "dev" / node).c_str(), R_OK | W_OK) == 0;
      advice.push_back(
          {absl::StrCat(
               "no OpenCL driver offers the GPU /dev/", node, " (", driver, "): ",
               may_open ? "" : "this user may not open it, so join its group; then, if need be, ",
               family.remedy),
           family.is_opt_in});
    }
  }
  return advice;
}

absl::StatusOr<std::vector<DeviceSpec>> DiscoverDevicesAndAdvise(const WorkerOptions& options,
                                                                 std::vector<std::string>* skipped,
                                                                 int cancel_fd) {
  absl::StatusOr<std::vector<DeviceSpec>> devices = DiscoverDevices(options, skipped, cancel_fd);
  if (absl::IsCancelled(devices.status())) return devices;
  for (const auto& [text, is_opt_in] :
       AdviseOnUnusedGpus(devices.value_or(std::vector<DeviceSpec>())))
    spdlog::log(is_opt_in ? spdlog::level::info : spdlog::level::warn, "{}", text);
  return devices;
}

}  // namespace inferry
