#ifndef INFERRY_ENGINE_DEVICE_DEVICE_INFO_H_
#define INFERRY_ENGINE_DEVICE_DEVICE_INFO_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>

namespace inferry {

// How tensors move between host and device. kAuto maps if that is zero-copy.
enum class TransferMode { kAuto, kMap, kCopy };

// A driver that takes longer to build one GPU kernel counts as hung. The CPU backend's single
// program gets ten times as long.
inline constexpr std::chrono::seconds kDefaultBuildLimit(120);

// PCI vendor ids.
inline constexpr uint32_t kAmd = 0x1002;
inline constexpr uint32_t kIntel = 0x8086;
inline constexpr uint32_t kNvidia = 0x10de;

// What a driver says about a device. Plain data, so processes without a driver can hold it.
struct DeviceInfo {
  std::string name;
  std::string driver;  // The platform's name and the driver's version.
  bool is_cpu = false;
  bool shares_host_memory = false;
  int compute_units = 1;
  int native_float_lanes = 1;
  int vector_registers = 32;  // Not reported by drivers; inferred from a CPU's ISA.
  uint64_t memory_bytes = 0;
  uint64_t max_buffer_bytes = 0;
  // A GPU emulated on the host's cores, such as llvmpipe.
  bool is_software_rasteriser = false;
  int max_work_group_size = 1;
  uint64_t local_memory_bytes = 0;  // 0 if it is emulated in global memory.
  int max_image_width = 0;          // Both are 0 without images.
  int max_image_height = 0;
  bool has_int64 = true;
  bool has_half_arithmetic = false;
  // On NVIDIA's own driver, which takes inline PTX: such as 86 for 8.6. Otherwise 0.
  int compute_capability = 0;
  // On Intel's own driver, if a kernel can request the size: 8 or 16. Otherwise 0.
  int smallest_sub_group = 0;
  // For CPUs, read from the host. The default cache size is a Raspberry Pi 5's.
  bool has_byte_products = false;
  bool has_separate_adders = false;
  uint64_t core_cache_bytes = 512 << 10;
  // These identify the hardware across drivers. Empty or 0 if not reported.
  uint32_t vendor_id = 0;
  std::string uuid;
  std::string pci_address;  // Such as "0000:03:00.0".
};

// Whether the driver keeps its own copy of a host-backed buffer, and copies all of it at each map
// and unmap.
bool ShadowsHostMemory(const DeviceInfo& info);

bool MapsTransfers(TransferMode mode, const DeviceInfo& info);

// Where compiled programs go by default: systemd's cache directory for the service, else the
// user's. Empty if there is neither.
std::filesystem::path DefaultCacheDirectory();

// The part of the cache directory that drivers manage themselves.
inline std::filesystem::path DriverCacheDirectory(const std::filesystem::path& cache_directory) {
  return cache_directory / "inferry-drivers";
}

}  // namespace inferry

#endif  // INFERRY_ENGINE_DEVICE_DEVICE_INFO_H_
