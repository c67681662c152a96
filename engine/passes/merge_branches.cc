#include "engine/passes/merge_branches.h"

#include <memory>
#include <utility>
#include <vector>

#include "engine/ops/conv.h"
#include "engine/passes/affine.h"

namespace inferry {
namespace {

// A branch, as a convolution.
struct Branch {
  ValueId input;
  Window window;
  int64_t groups;
  Tensor weights;
  Tensor bias;
};

std::optional<Branch> ConvBranch(const Graph& graph, const Node* node) {
  const Conv* conv = node != nullptr ? node->As<Conv>() : nullptr;
  if (conv == nullptr || conv->epilogue != Epilogue() || conv->reads_planes || node->bind ||
      node->inputs.size() > kResidualInput)
    return std::nullopt;
  const Value& weights = graph.values[node->inputs[kWeightsInput]];
  const Value& bias = graph.values[node->inputs[kBiasInput]];
  if (!IsFloatConstant(weights) || !IsFloatConstant(bias)) return std::nullopt;
  return Branch{node->inputs[kDataInput], conv->window, conv->groups, *weights.data, *bias.data};
}

// The scales and offsets that lead from `input` to `id`. There must be one, since a plain residual
// costs a Conv nothing.
std::optional<Branch> AffineBranch(const Graph& graph, const Links& links, ValueId input,
                                   ValueId id) {
  const int64_t channels = graph.values[input].shape.back();
  if (id == input || channels == kDynamic) return std::nullopt;
  std::vector<double> factors(channels, 1);
  std::vector<double> offsets(channels);
  while (id != input) {
    const Node* node = links.ProducerForOneReader(id);
    const Elementwise* op = FloatArithmetic(graph, node);
    const std::optional<Affine> affine =
        op != nullptr && op->clamp == Clamp() ? AffineOf(graph, *node, 0) : std::nullopt;
    if (!affine) return std::nullopt;
    for (int64_t c = 0; c < channels; ++c) {
      offsets[c] += factors[c] * affine->offset(c);
      factors[c] *= affine->factor(c);
    }
    id = node->inputs[0];
  }
  return Branch{input,
                {},
                channels,
                FromDoubles(DType::kFloat32, {channels, 1, 1, 1}, factors),
                FromDoubles(DType::kFloat32, {channels}, offsets)};
}

// For each tap of `small`, the tap of `large` that reads the same pixels. Empty if there is none,
// or if the outputs' sizes differ.
std::vector<int64_t> MatchTaps(const Window& large, const Window& small, WindowAxis Window::*axis,
                               int64_t input_size) {
  const auto depends_on_size = [&](const Window& window) {
    return window.padding != Padding::kValid && (window.*axis).stride > 1;
  };
  if (large.padding == Padding::kCeil || small.padding == Padding::kCeil) return {};
  if (input_size == kDynamic) {
    if (depends_on_size(large) || depends_on_size(small)) return {};
    input_size = (large.*axis).span();
  }
  const WindowAxis a = large.Fitted(large.*axis, input_size);
  const WindowAxis b = small.Fitted(small.*axis, input_size);
  const int64_t first = a.margin_before - b.margin_before;
  const int64_t after = a.margin_after - b.margin_after;
  if (a.stride != b.stride || first < 0 || after < 0 || first + b.span() + after != a.span())
    return {};
  std::vector<int64_t> taps;
  for (int64_t at = first; at < first + b.span(); at += b.dilation) {
    if (at % a.dilation != 0) return {};
    taps.push_back(at / a.dilation);
  }
  return taps;
}

// Adds `small` to `large`, or returns false if it does not fit. Weights from the model may have
// other readers, so they are copied first.
bool Absorb(const Shape& image, const Branch& small, bool owns_weights, Branch& large) {
  const Shape to = large.weights.shape();
  const Shape& from = small.weights.shape();
  const std::vector<int64_t> rows = MatchTaps(large.window, small.window, &Window::y, image[1]);
  const std::vector<int64_t> columns = MatchTaps(large.window, small.window, &Window::x, image[2]);
  if (small.input != large.input || from[0] != to[0] || small.groups % large.groups != 0 ||
      rows.empty() || columns.empty())
    return false;
  if (!owns_weights) large.weights = large.weights.Cloned();
  large.bias = large.bias.Cloned();
  const float* next = small.weights.values<float>().data();
  for (int64_t channel = 0; channel < to[0]; ++channel) {
    large.bias.mutable_values<float>()[channel] += small.bias.values<float>()[channel];
    const int64_t first = channel / (to[0] / small.groups) * from[3] % to[3];
    for (const int64_t y : rows) {
      for (const int64_t x : columns) {
        const int64_t tap = (channel * to[1] + y) * to[2] + x;
        for (float& weight :
             large.weights.mutable_values<float>().subspan(tap * to[3] + first, from[3]))
          weight += *next++;
      }
    }
  }
  return true;
}

}  // namespace

std::optional<Node> MergeBranches(Graph& graph, const Links& links, const Node& sum) {
  const Elementwise* op = FloatArithmetic(graph, &sum);
  if (op == nullptr || op->function != &kAdd) return std::nullopt;
  for (const size_t i : {0, 1}) {
    const Node* layer = links.ProducerForOneReader(sum.inputs[i]);
    std::optional<Branch> large = ConvBranch(graph, layer);
    if (!large || graph.values[large->input].dtype != DType::kFloat32) continue;
    std::optional<Branch> small = ConvBranch(graph, links.ProducerForOneReader(sum.inputs[1 - i]));
    if (!small) small = AffineBranch(graph, links, large->input, sum.inputs[1 - i]);
    const Shape image = AsImage(graph.values[large->input].shape);
    if (!small || !Absorb(image, *small, links.IsNew(layer->inputs[kWeightsInput]), *large))
      continue;
    return Node{
        WithEpilogue(*layer->op, {op->clamp}),
        {large->input, graph.AddConstant("", large->weights), graph.AddConstant("", large->bias)}};
  }
  return std::nullopt;
}

}  // namespace inferry
