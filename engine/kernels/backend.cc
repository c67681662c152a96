#include "engine/kernels/backend.h"

#include <algorithm>
#include <utility>

#include "engine/base/status_macros.h"
#include "engine/kernels/cpu/runner.h"
#include "engine/kernels/gpu/runner.h"
#include "engine/ops/attention.h"
#include "engine/ops/conv.h"
#include "engine/ops/elementwise.h"
#include "engine/ops/layer_norm.h"
#include "engine/ops/matmul.h"
#include "engine/ops/pool.h"
#include "engine/ops/recurrent.h"
#include "engine/ops/resize.h"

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

// Products are what subnormal numbers slow down, and there a zero is as good. It is not in a
// logarithm, a divisor or a comparison, nor in the sums and bounds that lead to one.
bool FlushesSubnormals(const Graph& graph, const Node& node) {
  if (const auto* op = node.As<Elementwise>()) {
    const auto products = {&kMultiply, &kMultiplyAdd, &kSquare,    &kCube,     &kSquaredDifference,
                           &kPrelu,    &kHardSwish,   &kSwish,     &kLogistic, &kTanh,
                           &kErf,      &kGelu,        &kQuickGelu, &kTanhGelu};
    return std::ranges::count(products, op->function) > 0 ||
           (op->function == &kDivide && graph.values[node.inputs[1]].is_constant);
  }
  return EpilogueOf(*node.op) != nullptr || node.As<MatMul>() != nullptr ||
         node.As<Attention>() != nullptr || node.As<LayerNorm>() != nullptr ||
         node.As<Pool>() != nullptr || node.As<Recurrent>() != nullptr ||
         node.As<Resize>() != nullptr;
}

}  // namespace

Backend Backend::For(const ProgramBuilder& program) {
  if (program.gpu())
    return {
        .creators = {CreateGpuDepthwiseKernel, CreateGpuConvKernel, CreateGpuDynamicLayerKernel},
        .limits = GpuLimits,
        .make_runner = CreateGpuRunner};
  const CpuTarget& cpu = program.target();
  return {.creators = {CreateStemConvKernel, CreateWinogradKernel, CreateDepthwiseKernel,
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
      if (kernel == nullptr) continue;
      if (!FlushesSubnormals(graph, node)) program.KeepSubnormals();
      return kernel;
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
