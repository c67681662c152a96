#include "engine/kernels/backend.h"

#include <utility>

#include "engine/base/status_macros.h"
#include "engine/kernels/cpu/runner.h"
#include "engine/kernels/gpu/runner.h"

namespace inferry {
namespace {

MemoryLimits CpuLimits(const Device& device, const ProgramBuilder& program) {
  return {.max_buffer_bytes = device.max_buffer_bytes(),
          .keeps_tensors_apart = !program.target().chains_steps};
}

MemoryLimits GpuLimits(const Device& device, const ProgramBuilder& program) {
  const GpuTarget& gpu = *program.gpu();
  if (gpu.uses_images)
    return {device.max_buffer_bytes(), GpuTarget::kLanes, device.info().max_image_width,
            device.info().max_image_height};
  // Tensor cores load 16 aligned bytes at a time, which are eight FP16 values.
  return {device.max_buffer_bytes(),
          gpu.has_tensor_cores() && gpu.stores_fp16 ? 8 : GpuTarget::kLanes};
}

}  // namespace

Backend Backend::For(const ProgramBuilder& program) {
  if (program.gpu())
    return {
        .creators = {CreateGpuDepthwiseKernel, CreateGpuConvKernel, CreateGpuDynamicLayerKernel},
        .limits = GpuLimits,
        .make_runner = CreateGpuRunner};
  const CpuTarget& cpu = program.target();
  return {.creators = {CreateStemConvKernel, CreateDepthwiseKernel, CreateWinogradKernel,
                       CreateInnerProductKernel, CreateDynamicConvKernel, CreateConvKernel},
          .fusion_cache_bytes = cpu.chains_steps ? cpu.cache_bytes : 0,
          .limits = CpuLimits,
          .make_runner = CreateCpuRunner};
}

KernelOr Backend::CreateKernel(ProgramBuilder& program, const Graph& graph,
                               const Node& node) const {
  for (const auto list : {absl::MakeConstSpan(creators), SharedCreators()}) {
    for (const KernelCreator create : list) {
      ASSIGN_OR_RETURN(std::unique_ptr<Kernel> kernel, create(program, graph, node));
      if (kernel != nullptr) return kernel;
    }
  }
  return absl::UnimplementedError("no kernel computes this operator");
}

absl::StatusOr<std::unique_ptr<StepRunner>> Backend::CreateRunner(
    Device& device, const ProgramBuilder& program) const {
  std::vector<BuiltKernel> kernels;
  for (const ProgramSource& source : program.Programs()) {
    ASSIGN_OR_RETURN(kernels.emplace_back(), device.programs().GetKernel(source));
  }
  return make_runner(device, program, std::move(kernels));
}

}  // namespace inferry
