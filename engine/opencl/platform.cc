#include "engine/opencl/platform.h"

#include <sched.h>

#include <cstdlib>
#include <string>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "engine/core/scratch_directory.h"
#include "engine/core/text.h"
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
std::string Text(Query query, Object object, cl_uint key) {
  size_t size = 0;
  query(object, key, 0, nullptr, &size);
  std::vector<char> text(size + 1);
  query(object, key, size, text.data(), nullptr);
  return Printable(absl::StripAsciiWhitespace(text.data()));
}

DeviceInfo Describe(cl_platform_id platform, cl_device_id device) {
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
#if defined(__x86_64__) || defined(__arm__)
  // SSE, AVX and 32-bit NEON.
  if (info.is_cpu && info.native_float_lanes < 16) info.vector_registers = 16;
#endif
  if (info.is_cpu) {
    info.has_byte_products = HostHasByteProducts(info.native_float_lanes);
    info.core_cache_bytes = HostCoreCacheBytes().value_or(info.core_cache_bytes);
  }
  return info;
}

void SetDefault(const char* name, const std::string& value) {
  setenv(name, value.c_str(), /*replace=*/0);
}

}  // namespace

void ConfigureDrivers(const std::string& icd, const std::filesystem::path& cache_directory,
                      std::filesystem::path scratch_directory) {
  if (!icd.empty()) setenv("OCL_ICD_VENDORS", icd.c_str(), /*replace=*/1);
  // PoCL would hide every integer division by zero in the process.
  SetDefault("POCL_SIGFPE_HANDLER", "0");
  // Otherwise PoCL compiles again at launch, per launch size, and its binaries lack that code.
  SetDefault("POCL_WORK_GROUP_SPECIALIZATION", "0");
  // PoCL starts a thread for each of the machine's cores, not for each of ours.
  if (cpu_set_t cores; sched_getaffinity(0, sizeof(cores), &cores) == 0) {
    SetDefault("POCL_MAX_PTHREAD_COUNT", absl::StrCat(CPU_COUNT(&cores)));
  }
  if (scratch_directory.empty()) scratch_directory = ScratchDirectory(cache_directory).value_or("");
  // Our own binaries have all that PoCL keeps there.
  if (!scratch_directory.empty()) SetDefault("POCL_CACHE_DIR", scratch_directory / "pocl");
  // These two compile again from a binary. They manage without their caches.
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
      DeviceInfo info = Describe(platform, device);
      // llvmpipe ends long loops early without an error, and the kernels are long loops.
      if (!info.name.starts_with("llvmpipe")) found.push_back({device, std::move(info)});
    }
  }
  return found;
}

}  // namespace inferry
