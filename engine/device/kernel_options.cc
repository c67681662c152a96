#include "engine/device/kernel_options.h"

#include "engine/base/status_macros.h"

namespace inferry {

absl::Status CheckKernelOptions(const KernelOptions& options) {
  if (options.work_group_size < 0 || options.work_group_size > KernelOptions::kLargestWorkGroup) {
    return InvalidArgument("work_group_size is ", options.work_group_size, "; use 1 to ",
                           KernelOptions::kLargestWorkGroup, ", or 0 to leave it to the device");
  }
  if (options.family == Family::kWide && options.needs_gpu_kernels()) {
    return InvalidArgument("family is wide, but only grid kernels have ",
                           options.precision == Precision::kFp16    ? "precision fp16"
                           : options.storage == StorageKind::kImage ? "image storage"
                                                                    : "a work_group_size",
                           "; leave out one of the two");
  }
  return absl::OkStatus();
}

}  // namespace inferry
