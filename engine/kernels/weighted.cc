#include "engine/kernels/weighted.h"

#include "absl/strings/str_cat.h"
#include "engine/core/text.h"

namespace inferry {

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
                                           const Node& node, int64_t groups, int64_t panel_channels,
                                           int64_t trailing_zeros) {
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
  const int64_t group_channels = channels / groups;
  const int64_t group_panels = CeilDiv(group_channels, panel_channels);
  const int64_t panel_size = (1 + length) * panel_channels;
  const int64_t size = groups * group_panels * panel_size + trailing_zeros;
  if (size > kMaxElements) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the packed weights have ", size, " elements; the limit is ", kMaxElements));
  }

  Tensor packed(DType::kFloat32, {size});
  const float* source = weights.data->values<float>().data();
  for (int64_t channel = 0; channel < channels; ++channel) {
    const int64_t in_group = channel % group_channels;
    const int64_t panel = channel / group_channels * group_panels + in_group / panel_channels;
    float* column = &packed.mutable_values<float>()[panel * panel_size + in_group % panel_channels];
    column[0] = bias.data->values<float>()[channel];
    for (int64_t i = 1; i <= length; ++i) column[i * panel_channels] = *source++;
  }
  return program.constants().Add(packed);
}

}  // namespace inferry
