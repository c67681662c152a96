#include "engine/device/device_choice.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "engine/device/device_twins.h"

namespace inferry {
namespace {

const char* KindOf(const DeviceInfo& info) { return info.is_cpu ? "cpu" : "gpu"; }

bool IsKind(const std::string& selector) { return selector == "cpu" || selector == "gpu"; }

bool IsRaspberryPiGpu(const DeviceInfo& info) {
  return !info.is_cpu &&
         (absl::StrContains(info.name, "V3D") || absl::StrContains(info.name, "VideoCore"));
}

bool Matches(const ListedDevice& device, const std::string& selector) {
  if (int number = 0; absl::SimpleAtoi(selector, &number)) return number == device.number;
  if (IsKind(selector))
    return selector == KindOf(device.info) && !device.info.is_software_rasteriser;
  return !selector.empty() &&
         (selector == device.label || device.label.starts_with(selector + ".") ||
          absl::StrContains(absl::AsciiStrToLower(device.info.name),
                            absl::AsciiStrToLower(selector)));
}

absl::Status CheckEachMatches(absl::Span<const ListedDevice> devices,
                              absl::Span<const std::string> selectors) {
  for (const std::string& selector : selectors) {
    if (std::ranges::any_of(devices,
                            [&](const ListedDevice& device) { return Matches(device, selector); }))
      continue;
    const auto describe = [](std::string* out, const ListedDevice& device) {
      absl::StrAppend(out, device.number, " (", device.label, ") ", Quoted(device.info.name));
    };
    return absl::NotFoundError(absl::StrCat("no device matches ", Quoted(selector), "; there are ",
                                            absl::StrJoin(devices, ", ", describe)));
  }
  return absl::OkStatus();
}

}  // namespace

ListedDevice ListAs(int number, const DeviceInfo& info) {
  return {number, absl::StrCat(KindOf(info), number), info};
}

std::vector<DeviceStanding> StandingsOf(absl::Span<const ListedDevice> devices) {
  std::vector<DeviceInfo> infos;
  for (const ListedDevice& device : devices) infos.push_back(device.info);
  const std::vector<std::optional<int>> twins = FindTwins(infos);
  std::vector<DeviceStanding> standings(devices.size());
  for (size_t i = 0; i < devices.size(); ++i) {
    if (infos[i].is_software_rasteriser) {
      standings[i] = {.is_default = false, .remark = "is a software rasteriser"};
    } else if (twins[i]) {
      standings[i] = {
          .is_default = false,
          .is_twin = true,
          .remark = absl::StrCat("is the same hardware as device ", devices[*twins[i]].number)};
    } else if (IsRaspberryPiGpu(infos[i])) {
      standings[i] = {.is_default = false, .remark = "is slower than the cores"};
    }
  }
  if (!devices.empty() && std::ranges::all_of(infos, &DeviceInfo::is_software_rasteriser)) {
    standings[0] = {.remark =
                        "is a software rasteriser, and is used because there is no other device. "
                        "The same cores are far faster with: sudo apt install pocl-opencl-icd"};
  }
  return standings;
}

absl::StatusOr<std::vector<int>> FindNamedDevices(absl::Span<const ListedDevice> devices,
                                                  absl::Span<const std::string> selectors) {
  RETURN_IF_ERROR(CheckEachMatches(devices, selectors));
  std::vector<int> found;
  for (int i = 0; i < std::ssize(devices); ++i) {
    const auto names_it = [&](const std::string& selector) {
      return Matches(devices[i], selector);
    };
    if (selectors.empty() || std::ranges::any_of(selectors, names_it)) found.push_back(i);
  }
  return found;
}

absl::StatusOr<std::vector<int>> FindDevicesToUse(absl::Span<const ListedDevice> devices,
                                                  absl::Span<const std::string> named,
                                                  absl::Span<const std::string> required) {
  RETURN_IF_ERROR(Annotate(CheckEachMatches(devices, required), "required_devices"));
  RETURN_IF_ERROR(CheckEachMatches(devices, named));
  const std::vector<DeviceStanding> standings = StandingsOf(devices);
  std::vector<int> found;
  for (int i = 0; i < std::ssize(devices); ++i) {
    const auto names_it = [&](const std::string& selector) {
      return Matches(devices[i], selector) && !(IsKind(selector) && standings[i].is_twin);
    };
    if (std::ranges::any_of(required, names_it) ||
        (named.empty() ? standings[i].is_default : std::ranges::any_of(named, names_it)))
      found.push_back(i);
  }
  if (!found.empty()) return found;
  return absl::FailedPreconditionError(
      "the only device is a Raspberry Pi's GPU, which is slower than its cores. To use the cores: "
      "sudo apt install pocl-opencl-icd. To use the GPU, name it in devices");
}

}  // namespace inferry
