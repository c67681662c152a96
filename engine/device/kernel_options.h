#ifndef INFERRY_ENGINE_DEVICE_KERNEL_OPTIONS_H_
#define INFERRY_ENGINE_DEVICE_KERNEL_OPTIONS_H_

#include "absl/status/status.h"

namespace inferry {

// Wide kernels loop over register tiles, for CPUs. Grid kernels are many short work-items.
enum class Family { kAuto, kWide, kGrid };
enum class Precision { kFp32, kFp16 };
// Where activations lie on a device.
enum class StorageKind { kAuto, kBuffer, kImage };

// What a user asks of a model's kernels. The rest follows from the device and the tuner.
struct KernelOptions {
  static constexpr int kLargestWorkGroup = 1024;

  Family family = Family::kAuto;
  Precision precision = Precision::kFp32;
  StorageKind storage = StorageKind::kAuto;
  int work_group_size = 0;  // A device's own limit still holds.

  // Whether it asks for something that only grid kernels have.
  bool needs_gpu_kernels() const {
    return precision == Precision::kFp16 || storage == StorageKind::kImage || work_group_size > 0;
  }

  bool operator==(const KernelOptions&) const = default;
};

absl::Status CheckKernelOptions(const KernelOptions& options);

}  // namespace inferry

#endif  // INFERRY_ENGINE_DEVICE_KERNEL_OPTIONS_H_
