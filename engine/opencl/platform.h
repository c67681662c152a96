#ifndef INFERRY_ENGINE_OPENCL_PLATFORM_H_
#define INFERRY_ENGINE_OPENCL_PLATFORM_H_

#include <CL/cl.h>

#include <filesystem>
#include <string>
#include <vector>

#include "engine/device/device_info.h"

namespace inferry {

// Sets the variables that drivers read when they load, unless the user has set them. Call it before
// any OpenCL function, while the process has one thread and after it has its CPU affinity. With an
// `icd` file, the process sees that driver alone. An empty `scratch_directory` means this process's
// ScratchDirectory.
void ConfigureDrivers(const std::string& icd, const std::filesystem::path& cache_directory,
                      std::filesystem::path scratch_directory = {});

struct FoundDevice {
  cl_device_id id;
  DeviceInfo info;
};

// The devices of every driver that this process sees, except those that are unavailable or have no
// compiler. A driver that fails counts as having none.
std::vector<FoundDevice> FindDevices();

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPENCL_PLATFORM_H_
