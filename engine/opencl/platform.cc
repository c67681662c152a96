#include "engine/opencl/platform.h"

#include <CL/cl_ext.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>
#include <set>
#include <string>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "engine/base/file.h"
#include "engine/base/host_limits.h"
#include "engine/base/scratch_directory.h"
#include "engine/base/text.h"
#include "engine/opencl/host_cpu.h"

namespace inferry {
namespace {

template <typename T>
T DeviceValue(cl_device_id device, cl_device_info key) {
  T value{};
  // NOLINTNEXTLINE(bugprone-sizeof-expression): some values are handles.
  clGetDeviceInfo(device, key, sizeof(T), &value, nullptr);
  return value;
}

template <typename Query, typename Object>
std::string RawText(Query query, Object object, cl_uint key) {
  size_t size = 0;
  query(object, key, 0, nullptr, &size);
  std::vector<char> text(size + 1);
  query(object, key, size, text.data(), nullptr);
  return text.data();
}

template <typename Query, typename Object>
std::string Text(Query query, Object object, cl_uint key) {
  return Printable(absl::StripAsciiWhitespace(RawText(query, object, key)));
}

using Extensions = std::set<std::string>;

int ToInt(size_t size) {
  return static_cast<int>(std::min<size_t>(size, std::numeric_limits<int>::max()));
}

// Every launch has one axis.
int LargestWorkGroup(cl_device_id device) {
  const auto whole = DeviceValue<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE);
  std::vector<size_t> axes(
      std::max<cl_uint>(DeviceValue<cl_uint>(device, CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS), 3),
      whole);
  clGetDeviceInfo(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, axes.size() * sizeof(size_t), axes.data(),
                  nullptr);
  return std::max(ToInt(std::min(whole, axes[0])), 1);
}

// Zink, clvk and Direct3D wrap the name in their own. Lavapipe calls itself llvmpipe.
bool IsSoftwareRasteriser(const std::string& name) {
  const std::string lower = absl::AsciiStrToLower(name);
  return std::ranges::any_of(
      std::array{"llvmpipe", "softpipe", "lavapipe", "swiftshader", "microsoft basic render"},
      [&](const char* mark) { return absl::StrContains(lower, mark); });
}

std::string Uuid(cl_device_id device, const Extensions& extensions) {
  if (!extensions.contains("cl_khr_device_uuid")) return "";
  using Bytes = std::array<char, CL_UUID_SIZE_KHR>;
  const auto uuid = DeviceValue<Bytes>(device, CL_DEVICE_UUID_KHR);
  return uuid == Bytes{} ? "" : absl::BytesToHexString({uuid.data(), uuid.size()});
}

std::string PciAddress(cl_device_id device, const Extensions& extensions) {
  // The vendors' queries, which not every release of the headers has.
  constexpr cl_device_info kNvidiaBus = 0x4008;
  constexpr cl_device_info kNvidiaSlot = 0x4009;
  constexpr cl_device_info kNvidiaDomain = 0x400A;
  constexpr cl_device_info kAmdTopology = 0x4037;
  struct AmdTopology {
    cl_uint type;  // 1 is PCI Express.
    std::array<cl_uchar, 17> unused;
    cl_uchar bus, device, function;
  };

  cl_device_pci_bus_info_khr pci = {};
  if (extensions.contains("cl_khr_pci_bus_info")) {
    pci = DeviceValue<cl_device_pci_bus_info_khr>(device, CL_DEVICE_PCI_BUS_INFO_KHR);
  } else if (extensions.contains("cl_nv_device_attribute_query")) {
    const auto slot = DeviceValue<cl_uint>(device, kNvidiaSlot);
    pci = {DeviceValue<cl_uint>(device, kNvidiaDomain), DeviceValue<cl_uint>(device, kNvidiaBus),
           slot >> 3, slot & 7};
  } else if (extensions.contains("cl_amd_device_attribute_query")) {
    const auto topology = DeviceValue<AmdTopology>(device, kAmdTopology);
    if (topology.type == 1) pci = {0, topology.bus, topology.device, topology.function};
  }
  // Address 0 is the host bridge, so zeros mean that the driver does not know.
  if ((pci.pci_domain | pci.pci_bus | pci.pci_device | pci.pci_function) == 0) return "";
  return absl::StrFormat("%04x:%02x:%02x.%x", pci.pci_domain, pci.pci_bus, pci.pci_device,
                         pci.pci_function);
}

int ComputeCapability(cl_device_id device) {
  constexpr cl_device_info kMajor = 0x4000;
  constexpr cl_device_info kMinor = 0x4001;
  return static_cast<int>(10 * DeviceValue<cl_uint>(device, kMajor) +
                          DeviceValue<cl_uint>(device, kMinor));
}

int SmallestSubGroup(cl_device_id device, const Extensions& extensions) {
  constexpr cl_device_info kIntelSizes = 0x4108;
  if (!extensions.contains("cl_intel_subgroups") ||
      !extensions.contains("cl_intel_required_subgroup_size"))
    return 0;
  const auto sizes = DeviceValue<std::array<size_t, 16>>(device, kIntelSizes);
  for (const int size : {8, 16}) {
    if (std::ranges::count(sizes, size) > 0) return size;
  }
  return 0;
}

// Rusticl reports all local memory as global, even when it is on the chip. Its first release limits
// kernels to work-groups that are too small for tiles.
bool HasUsableLocalMemory(cl_device_id device, const DeviceInfo& info) {
  if (!info.driver.starts_with("rusticl"))
    return DeviceValue<cl_uint>(device, CL_DEVICE_LOCAL_MEM_TYPE) == CL_LOCAL;
  return !info.is_cpu && std::set{kAmd, kIntel, kNvidia}.contains(info.vendor_id) &&
         !info.driver.starts_with("rusticl 22.");
}

bool IsUsable(cl_device_id device) {
  return DeviceValue<cl_bool>(device, CL_DEVICE_AVAILABLE) != CL_FALSE &&
         DeviceValue<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE) != CL_FALSE;
}

DeviceInfo Describe(cl_platform_id platform, cl_device_id device) {
  const Extensions extensions =
      absl::StrSplit(RawText(clGetDeviceInfo, device, CL_DEVICE_EXTENSIONS), ' ');
  DeviceInfo info = {
      .name = Text(clGetDeviceInfo, device, CL_DEVICE_NAME),
      .driver = absl::StrCat(Text(clGetPlatformInfo, platform, CL_PLATFORM_NAME), " ",
                             Text(clGetDeviceInfo, device, CL_DRIVER_VERSION)),
      .is_cpu = (DeviceValue<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0,
      .shares_host_memory = DeviceValue<cl_bool>(device, CL_DEVICE_HOST_UNIFIED_MEMORY) != CL_FALSE,
      .compute_units = static_cast<int>(DeviceValue<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS)),
      .native_float_lanes =
          static_cast<int>(DeviceValue<cl_uint>(device, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT)),
      .memory_bytes = DeviceValue<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE),
      .max_buffer_bytes = DeviceValue<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
  };
  info.is_software_rasteriser = IsSoftwareRasteriser(info.name);
  info.max_work_group_size = LargestWorkGroup(device);
  info.vendor_id = DeviceValue<cl_uint>(device, CL_DEVICE_VENDOR_ID);
  if (HasUsableLocalMemory(device, info))
    info.local_memory_bytes = DeviceValue<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE);
  if (DeviceValue<cl_bool>(device, CL_DEVICE_IMAGE_SUPPORT) != CL_FALSE) {
    info.max_image_width = ToInt(DeviceValue<size_t>(device, CL_DEVICE_IMAGE2D_MAX_WIDTH));
    info.max_image_height = ToInt(DeviceValue<size_t>(device, CL_DEVICE_IMAGE2D_MAX_HEIGHT));
  }
  info.has_int64 = Text(clGetDeviceInfo, device, CL_DEVICE_PROFILE) != "EMBEDDED_PROFILE" ||
                   extensions.contains("cles_khr_int64");
  info.has_half_arithmetic = extensions.contains("cl_khr_fp16");
  if (info.driver.starts_with("NVIDIA CUDA")) info.compute_capability = ComputeCapability(device);
  if (!info.is_cpu) info.smallest_sub_group = SmallestSubGroup(device, extensions);
  info.uuid = Uuid(device, extensions);
  info.pci_address = PciAddress(device, extensions);
#if defined(__x86_64__) || defined(__arm__)
  // SSE, AVX and 32-bit NEON.
  if (info.is_cpu && info.native_float_lanes < 16) info.vector_registers = 16;
#endif
  if (info.is_cpu) {
    info.has_separate_adders = HostHasSeparateAdders();
    info.has_byte_products = HostHasByteProducts(info.native_float_lanes);
    info.core_cache_bytes = HostCoreCacheBytes().value_or(info.core_cache_bytes);
  }
  return info;
}

void SetDefault(const char* name, const std::string& value) {
  setenv(name, value.c_str(), /*replace=*/0);
}

// ocl-icd takes one driver in the first variable. Khronos's loader, which CUDA installs, finds no
// folder there, and takes the library from the second.
void SelectDriver(const std::string& icd) {
  const std::string library = icd.ends_with(".icd") ? ReadFile(icd).value_or("") : icd;
  setenv("OCL_ICD_VENDORS", icd.c_str(), /*replace=*/1);
  setenv("OCL_ICD_FILENAMES", std::string(absl::StripAsciiWhitespace(library)).c_str(),
         /*replace=*/1);
}

}  // namespace

void ConfigureDrivers(const std::string& icd, const std::filesystem::path& cache_directory,
                      std::filesystem::path scratch_directory) {
  if (!icd.empty()) SelectDriver(icd);
  // PoCL would hide every integer division by zero in the process.
  SetDefault("POCL_SIGFPE_HANDLER", "0");
  // Otherwise PoCL compiles again at launch, per launch size, and its binaries lack that code.
  SetDefault("POCL_WORK_GROUP_SPECIALIZATION", "0");
  // PoCL 7 declares the image functions only with this macro, which OpenCL C 1.2 does not have.
  SetDefault("POCL_EXTRA_BUILD_FLAGS", "-D__opencl_c_images=1");
  // PoCL starts a thread for each of the machine's cores, whatever our affinity and quota.
  if (cpu_set_t cores; sched_getaffinity(0, sizeof(cores), &cores) == 0) {
    const double count = CPU_COUNT(&cores);
    SetDefault("POCL_MAX_PTHREAD_COUNT",
               absl::StrCat(static_cast<int>(std::clamp(CpuQuota().value_or(count), 1.0, count))));
  }
  if (scratch_directory.empty()) scratch_directory = ScratchDirectory(cache_directory).value_or("");
  // Our cached binaries hold all that PoCL keeps there, so its cache can be temporary.
  if (!scratch_directory.empty()) SetDefault("POCL_CACHE_DIR", scratch_directory / "pocl");
  // Mesa and NVIDIA compile again from a binary. Their caches are optional.
  const std::filesystem::path directory =
      cache_directory.empty() ? scratch_directory : DriverCacheDirectory(cache_directory);
  if (directory.empty()) return;
  std::error_code ignored;
  std::filesystem::create_directories(directory, ignored);
  SetDefault("MESA_SHADER_CACHE_DIR", directory / "mesa");
  SetDefault("CUDA_CACHE_PATH", directory / "nvidia");
}

std::vector<FoundDevice> FindDevices() {
  std::vector<FoundDevice> found;
  cl_uint count = 0;
  if (clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS) return found;
  std::vector<cl_platform_id> platforms(count);
  if (clGetPlatformIDs(count, platforms.data(), nullptr) != CL_SUCCESS) return found;
  for (cl_platform_id platform : platforms) {
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS) continue;
    std::vector<cl_device_id> devices(count);
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, devices.data(), nullptr) != CL_SUCCESS)
      continue;
    for (cl_device_id device : devices) {
      if (IsUsable(device)) found.push_back({device, Describe(platform, device)});
    }
  }
  return found;
}

}  // namespace inferry
