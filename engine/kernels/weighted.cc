#include "engine/kernels/weighted.h"

#include <bit>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "engine/core/text.h"

namespace inferry {
namespace {

// Writes one channel's factor and weights down a column of a panel, below its bias.
void PackQuantizedChannel(const Graph& graph, const Node& node, int64_t channel,
                          const PackingOptions& options, uint32_t* column) {
  const Value& weights = graph.values[node.inputs[kWeightsInput]];
  const size_t entry = weights.quantization.scales.size() > 1 ? channel : 0;
  const double factor = static_cast<double>(graph.values[node.inputs[kDataInput]].type().scale()) *
                        weights.quantization.scales[entry] /
                        graph.values[node.outputs[0]].type().scale();
  const FixedPoint fixed_point(factor);
  column[options.panel_channels] = fixed_point.multiplier;
  column[2 * options.panel_channels] = fixed_point.shifts;
  const int64_t length = ElementCount(weights.shape) / weights.shape[0];
  const uint8_t* stored = &weights.data->values<uint8_t>()[channel * length];
  const bool in_bytes = options.per_word == 4;
  const int64_t input_zero = UnsignedZeroPoint(graph.values[node.inputs[kDataInput]].type());
  for (int64_t i = 0; i < length; ++i) {
    const int64_t value =
        weights.dtype == DType::kInt8 && stored[i] > 127 ? stored[i] - 256 : stored[i];
    const int64_t centred = value - weights.quantization.zero_points[entry];
    const uint32_t field = !in_bytes                       ? static_cast<uint16_t>(centred)
                           : weights.dtype == DType::kInt8 ? stored[i]
                                                           : stored[i] ^ 0x80U;
    column[(3 + i / options.per_word) * options.panel_channels] |=
        field << (i % options.per_word * (in_bytes ? 8 : 16));
    if (in_bytes) column[0] -= static_cast<uint32_t>(input_zero * centred);
  }
}

}  // namespace

Step WeightedKernel::StartStep(const Node& node, int64_t units, int64_t unit_cost) const {
  const bool has_residual = node.inputs.size() > kResidualInput;
  return {variant_,
          units,
          unit_cost,
          {TensorArgument{node.inputs[kDataInput]},
           TensorArgument{node.inputs[has_residual ? kResidualInput : kDataInput]},
           TensorArgument{node.outputs[0]}, weights_, int64_t{has_residual ? 1 : 0}, clamp_.low,
           clamp_.high}};
}

absl::StatusOr<PooledConstant> PackWeights(ProgramBuilder& program, const Graph& graph,
                                           const Node& node, const PackingOptions& options) {
  const Value& weights = graph.values[node.inputs[kWeightsInput]];
  const Value& bias = graph.values[node.inputs[kBiasInput]];
  for (const Value* value : {&weights, &bias}) {
    if (!value->data) {
      return absl::UnimplementedError(
          absl::StrCat("tensor ", Quoted(value->name),
                       " is computed at run time; weights and biases must be constants"));
    }
  }
  const int64_t channels = weights.shape[0];
  const int64_t length = ElementCount(weights.shape) / channels;
  const bool quantized = weights.dtype != DType::kFloat32;
  const int64_t panel_channels = options.panel_channels;
  const int64_t group_channels = channels / options.groups;
  const int64_t group_panels = CeilDiv(group_channels, panel_channels);
  const int64_t panel_size =
      ((quantized ? 3 : 1) + CeilDiv(length, options.per_word)) * panel_channels;
  const int64_t size = options.groups * group_panels * panel_size + options.trailing_zeros;
  if (size > kMaxElements) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the packed weights have ", size, " elements; the limit is ", kMaxElements));
  }

  Tensor packed(DType::kUint32, {size});
  for (int64_t channel = 0; channel < channels; ++channel) {
    const int64_t in_group = channel % group_channels;
    const int64_t panel = channel / group_channels * group_panels + in_group / panel_channels;
    uint32_t* column =
        &packed.mutable_values<uint32_t>()[panel * panel_size + in_group % panel_channels];
    std::memcpy(column, &bias.data->bytes()[channel * sizeof(uint32_t)], sizeof(uint32_t));
    if (quantized) {
      PackQuantizedChannel(graph, node, channel, options, column);
      continue;
    }
    const float* source = &weights.data->values<float>()[channel * length];
    for (int64_t i = 0; i < length; ++i)
      column[(1 + i) * panel_channels] = std::bit_cast<uint32_t>(source[i]);
  }
  return program.constants().Add(packed);
}

}  // namespace inferry
