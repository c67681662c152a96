#include <algorithm>
#include <cstdint>
#include <memory>

#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"
#include "engine/kernels/cpu/packing.h"
#include "engine/kernels/cpu/staged_product.h"
#include "engine/kernels/registry.h"
#include "engine/ops/dynamic_quantization.h"

namespace inferry {

KernelOr CreateDynamicConvKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  if (node.As<DynamicLayer>() == nullptr) return nullptr;
  const CpuTarget& target = program.target();
  const Node layer = LayerOf(node);
  const Value& weights = graph.values[layer.inputs[kWeightsInput]];
  const int64_t groups = layer.As<Conv>() != nullptr ? layer.As<Conv>()->groups : 1;
  const int64_t per_word = target.has_byte_products ? 4 : 2;
  const int64_t words = CeilDiv(ElementCount(weights.shape) / weights.shape[0], per_word);
  const CpuTile tile = program.Choose(TilesFor(
      target, weights.shape[0] / groups, PixelsOf(graph.values[node.outputs[0]].shape), per_word));
  ASSIGN_OR_RETURN(const PooledConstant packed, PackWeights(program, graph, layer,
                                                            {.groups = groups,
                                                             .panel_vectors = tile.vectors,
                                                             .per_word = per_word,
                                                             .is_dynamic = true}));
  const bool has_offsets = std::ranges::any_of(weights.quantization.zero_points, [&](int64_t zero) {
    return zero != (weights.dtype == DType::kInt8 ? 0 : 128);
  });
  Macros macros = StagedMacros(target, graph, layer, tile);
  macros["PREFETCHES"] = "1";
  macros["PER_WORD"] = absl::StrCat(per_word);
  macros["HAS_OFFSETS"] = per_word == 4 && has_offsets ? "1" : "0";
  if (!target.chains_steps) macros["STAGE_WORDS"] = absl::StrCat(StageWords(words, tile));
  return std::make_unique<StagedProduct>(
      WeightedKernel::Parts{program.AddVariant("dynamic_conv", macros), packed,
                            LayerClamp(graph, layer), groups},
      target, StagedProduct::Stage{tile, 4 * words, words + 8});
}

}  // namespace inferry
