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

// Returns nullopt for the CPU backend. The tuning overrides the options, which override the
// device's default.
std::optional<GpuTarget> ChooseGpuTarget(const DeviceInfo& info, const KernelOptions& options,
                                         const Tuning& tuning);

// Warnings about options that this device ignores or runs slowly.
std::vector<std::string> AdviseOn(const DeviceInfo& info, const KernelOptions& options);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_FAMILY_H_
