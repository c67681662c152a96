#ifndef INFERRY_ENGINE_KERNELS_FAMILY_H_
#define INFERRY_ENGINE_KERNELS_FAMILY_H_

#include <optional>
#include <string>
#include <vector>

#include "engine/device/device_info.h"
#include "engine/device/kernel_options.h"
#include "engine/kernels/kernel.h"
#include "engine/kernels/tuning.h"

namespace inferry {

// Nothing stands for the wide family. The tuning goes first, then the options, then what suits the
// device.
std::optional<GpuTarget> ChooseGpuTarget(const DeviceInfo& info, const KernelOptions& options,
                                         const Tuning& tuning);

// What the options ask for and will not get from this device, or will be sorry to.
std::vector<std::string> AdviseOn(const DeviceInfo& info, const KernelOptions& options);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_FAMILY_H_
