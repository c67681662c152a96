#ifndef INFERRY_ENGINE_DEVICE_KERNEL_OPTIONS_H_
#define INFERRY_ENGINE_DEVICE_KERNEL_OPTIONS_H_

#include "absl/status/status.h"

namespace inferry {

// kWide is the CPU backend (loops over register tiles), kGrid the GPU one (many short work-items).
enum class Family { kAuto, kWide, kGrid };
// kInt8 quantizes the FP32 Dense layers, and leaves the others in FP32.
enum class Precision { kFp32, kFp16, kInt8 };
// Where a device stores activations.
enum class StorageKind { kAuto, kBuffer, kImage };

// The user's kernel options. The device and the tuner decide the rest.
struct KernelOptions {
  static constexpr int kLargestWorkGroup = 1024;

  Family family = Family::kAuto;
  Precision precision = Precision::kFp32;
  StorageKind storage = StorageKind::kAuto;
  int work_group_size = 0;  // Capped by the device's limit.

  bool needs_gpu_kernels() const {
    return precision == Precision::kFp16 || storage == StorageKind::kImage || work_group_size > 0;
  }

  bool operator==(const KernelOptions&) const = default;
};

absl::Status CheckKernelOptions(const KernelOptions& options);

}  // namespace inferry

#endif  // INFERRY_ENGINE_DEVICE_KERNEL_OPTIONS_H_
