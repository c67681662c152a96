#include "engine/kernels/family.h"

#include <algorithm>

#include "absl/strings/match.h"

namespace inferry {
namespace {

// A software rasteriser vectorizes across work-items, as a GPU does.
bool SuitsCpuKernels(const DeviceInfo& info) { return info.is_cpu && !info.is_software_rasteriser; }

// These read textures through a faster cache than buffers.
bool SuitsImages(const DeviceInfo& info) {
  return absl::StrContains(info.name, "Mali") || absl::StrContains(info.name, "Adreno");
}

template <typename T>
T FirstSet(T tuned, T asked, T usual) {
  return tuned != T() ? tuned : asked != T() ? asked : usual;
}

}  // namespace

std::optional<GpuTarget> ChooseGpuTarget(const DeviceInfo& info, const KernelOptions& options,
                                         const Tuning& tuning) {
  const Family usual =
      SuitsCpuKernels(info) && !options.needs_gpu_kernels() ? Family::kWide : Family::kGrid;
  if (FirstSet(tuning.family, options.family, usual) == Family::kWide) return std::nullopt;
  const StorageKind storage =
      FirstSet(tuning.storage, options.storage,
               SuitsImages(info) ? StorageKind::kImage : StorageKind::kBuffer);
  const int group_size = FirstSet(tuning.work_group_size, options.work_group_size,
                                  info.local_memory_bytes > 0 ? 128 : 64);
  return GpuTarget{.cores = std::max(info.compute_units, 1),
                   .group_size = std::max(std::min(group_size, info.max_work_group_size), 1),
                   .local_memory_bytes = info.local_memory_bytes,
                   .uses_images = storage == StorageKind::kImage && info.max_image_width > 0,
                   .has_int64 = info.has_int64,
                   .has_half_arithmetic = info.has_half_arithmetic,
                   .stores_fp16 = options.precision == Precision::kFp16,
                   .vendor_id = info.vendor_id,
                   .compute_capability = info.compute_capability,
                   .smallest_sub_group = info.smallest_sub_group};
}

std::vector<std::string> AdviseOn(const DeviceInfo& info, const KernelOptions& options) {
  std::vector<std::string> warnings;
  if (options.storage == StorageKind::kImage && info.max_image_width == 0)
    warnings.emplace_back("the device has no images, so activations are in buffers");
  if (options.family == Family::kAuto && options.needs_gpu_kernels() && SuitsCpuKernels(info)) {
    warnings.emplace_back(
        "fp16, images and a work-group size take grid kernels, which on a CPU are many times "
        "slower than wide ones");
  }
  if (options.family == Family::kWide && !SuitsCpuKernels(info)) {
    warnings.emplace_back(
        "wide kernels are long loops, which this device may end early or be reset for");
  }
  return warnings;
}

}  // namespace inferry
