#ifndef INFERRY_ENGINE_OPS_ATTENTION_H_
#define INFERRY_ENGINE_OPS_ATTENTION_H_

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "engine/graph/operator.h"
#include "engine/ops/strided_view.h"

namespace inferry {

// softmax(scale * Q K^T + mask) V, for Q [...,M,D], K [...,N,D], V [...,N,E] and an optional mask
// [...,M,N], with broadcasting. Only a pass makes it, once the model's signature is known.
//
// Three more INT32 inputs, which come together and last, hide keys with no M by N tensor: each
// key's position [...,1,N], and the first and last position that each query sees [...,M,1]. For a
// hidden key, `fill` takes the place of the mask.
struct Attention final : Operator {
  enum Port { kQuery, kKey, kValue, kMask, kPositions, kFirstSeen, kLastSeen, kOutput };

  // GPU kernels keep a head's D and E elements in registers.
  static constexpr int64_t kWidestHead = 128;

  // Adding a term this low to a finite score gives the term itself in FP32.
  static constexpr float kAbsorbingFill = -1e30F;

  // Sizes and strides for given input shapes. With groups, the axis of heads is split in two.
  struct Layout {
    Shape scores;  // [...,M,N]
    int64_t depth;
    int64_t value_depth;
    std::array<Shape, kOutput + 1> strides;  // By port, in the axis order above.
    std::array<int64_t, 3> starts;           // Of Q, K and V.
  };

  absl::string_view name() const override { return "Attention"; }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;
  int64_t MultiplyAddsPerOutput(absl::Span<const Shape> inputs) const override;

  // The index of a port among so many inputs, or nullopt if it is absent.
  static std::optional<size_t> InputOf(int port, size_t inputs);

  // The shape of Q, K or V. The inputs have passed InferShapes, as for LayoutFor.
  Shape OperandShape(absl::Span<const Shape> inputs, Port port) const;
  // The shapes are known.
  Layout LayoutFor(absl::Span<const Shape> inputs) const;

  float scale = 1;
  float fill = 0;
  // For a model that selects between scores and the fill, and then adds the mask. A hidden key gets
  // the fill and the mask, and a term of kAbsorbingFill or less replaces its score, even a NaN.
  bool replaces_scores = false;
  // From the inputs to Q, K and V, so that heads need no copies. Each head's row is contiguous.
  std::array<ViewChain, 3> views;
  // So many neighbouring heads of Q, along the axis before M, share one head of K and V.
  int64_t group = 1;
  // The transposition from the result to the output. It keeps the last axis in place.
  Shape output_order;
  // A query whose softmax is NaN, as when all its keys are masked, yields zeros. PyTorch does this.
  bool zeroes_nans = false;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_ATTENTION_H_
