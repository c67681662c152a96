#include "engine/device/device_twins.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <tuple>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace inferry {
namespace {

bool IsZink(const DeviceInfo& info) { return info.name.starts_with("zink"); }

// The lowest rank is preferred.
int RankOfDriver(const DeviceInfo& info) {
  const auto is = [&](const char* platform) { return info.driver.starts_with(platform); };
  const bool is_pocl = is("Portable Computing Language");
  if (is("Oclgrind")) return 4;
  if (info.is_cpu) return is_pocl ? 0 : 1;
  if (is("Clover") || is("Intel Gen OCL")) return 3;                        // No longer developed.
  if (is_pocl || IsZink(info) || is("clvk") || is("OpenCLOn12")) return 2;  // Over another API.
  return is("rusticl") ? 1 : 0;
}

// A driver lists each card once. Rusticl has Zink as a second driver inside it.
bool HaveOneDriver(const DeviceInfo& a, const DeviceInfo& b) {
  return a.driver == b.driver && IsZink(a) == IsZink(b);
}

// Empty if it is not known. Drivers agree on the vendor's id only for what is on a PCI bus.
std::string MakerOf(const DeviceInfo& info) {
  for (const char* family : {"Mali", "Adreno", "V3D", "PowerVR"}) {
    if (absl::StrContains(info.name, family)) return family;
  }
  if (info.name.starts_with("FD")) return "Adreno";  // Mesa's name for it.
  return info.vendor_id == 0 ? "" : absl::StrCat(info.vendor_id);
}

enum class Likeness { kCertain, kMakerAndMemory, kMaker, kNone };

Likeness Compare(const DeviceInfo& a, const DeviceInfo& b) {
  if (a.is_software_rasteriser || b.is_software_rasteriser) return Likeness::kNone;
  if (a.is_cpu || b.is_cpu) return a.is_cpu == b.is_cpu ? Likeness::kCertain : Likeness::kNone;
  // Virtual machines and partitions can give several devices of one driver the same address.
  if (HaveOneDriver(a, b)) return Likeness::kNone;
  if (!a.pci_address.empty() && !b.pci_address.empty())
    return a.pci_address == b.pci_address ? Likeness::kCertain : Likeness::kNone;
  // Different UUIDs prove nothing, since each driver derives them differently.
  if (!a.uuid.empty() && a.uuid == b.uuid) return Likeness::kCertain;
  if (MakerOf(a).empty() || MakerOf(a) != MakerOf(b)) return Likeness::kNone;
  return a.shares_host_memory == b.shares_host_memory ? Likeness::kMakerAndMemory
                                                      : Likeness::kMaker;
}

}  // namespace

std::vector<std::optional<int>> FindTwins(absl::Span<const DeviceInfo> devices) {
  std::vector<int> order(devices.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int i) {
    const DeviceInfo& info = devices[i];
    return std::tuple(RankOfDriver(info), info.is_cpu ? -info.compute_units : 0, i);
  });
  std::vector<std::optional<int>> twins(devices.size());
  // A card replaces only one device of each other driver, so a second card is not lost.
  const auto is_taken = [&](int better, int worse) {
    return !devices[worse].is_cpu && std::ranges::any_of(order, [&](int other) {
      return twins[other] == better && HaveOneDriver(devices[other], devices[worse]);
    });
  };
  for (const Likeness likeness :
       {Likeness::kCertain, Likeness::kMakerAndMemory, Likeness::kMaker}) {
    for (auto worse = order.begin(); worse != order.end(); ++worse) {
      const auto better = std::find_if(order.begin(), worse, [&](int other) {
        return !twins[other] && !is_taken(other, *worse) &&
               Compare(devices[other], devices[*worse]) == likeness;
      });
      if (!twins[*worse] && better != worse) twins[*worse] = *better;
    }
  }
  // The better one may have turned out to be a twin itself.
  for (const int i : order) {
    if (twins[i] && twins[*twins[i]]) twins[i] = twins[*twins[i]];
  }
  return twins;
}

}  // namespace inferry
