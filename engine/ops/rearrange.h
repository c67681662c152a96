#ifndef INFERRY_ENGINE_OPS_REARRANGE_H_
#define INFERRY_ENGINE_OPS_REARRANGE_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "engine/graph/operator.h"

namespace inferry {

// A block of elements that moves from one input to the output. Strides are in elements.
struct CopyRegion {
  int input = 0;
  Shape sizes;
  int64_t in_start = 0;
  Shape in_strides;
  int64_t out_start = 0;
  Shape out_strides;
};

// An operator that only moves elements, of any type. Its regions cover the output exactly once, and
// both the reference and the one kernel work from them.
struct Rearrange : Operator {
  Domain domain() const final { return Domain::kStored; }
  bool TakesTypes(absl::Span<const DType> inputs, absl::Span<const DType> outputs) const final;
  bool TakesEmptyInputs() const final { return true; }
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const final;

  // `output` is never empty, but a region may be.
  virtual std::vector<CopyRegion> Regions(absl::Span<const Shape> inputs,
                                          const Shape& output) const = 0;
};

// Importers ensure that the axes, orders and lists in these operators fit the first input's rank.
#define INFERRY_REARRANGE(operator_name)                                                         \
  absl::string_view name() const override { return operator_name; }                              \
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override; \
  std::vector<CopyRegion> Regions(absl::Span<const Shape> inputs, const Shape& output)           \
      const override;                                                                            \
  AxisMapping Trace(const AxisQuery& query) const override

struct Concat final : Rearrange {
  explicit Concat(int axis) : axis(axis) {}
  INFERRY_REARRANGE("Concat");

  int axis;
};

// Python's slices, one for each leading axis. With none it is a plain copy.
struct Slice final : Rearrange {
  struct Range {
    std::optional<int64_t> begin;
    std::optional<int64_t> end;
    int64_t step = 1;
    bool clamps_begin = false;  // As in ONNX: a negative step clamps `begin` to 0.

    bool operator==(const Range&) const = default;
  };

  explicit Slice(std::vector<Range> ranges = {}) : ranges(std::move(ranges)) {}
  Slice(int axis, Range range) : ranges(axis + 1) { ranges[axis] = range; }
  INFERRY_REARRANGE(ranges.empty() ? "Copy" : "Slice");

  std::vector<Range> ranges;
};

// Axis i of the output is axis order[i] of the input.
struct Transpose final : Rearrange {
  explicit Transpose(Shape order) : order(std::move(order)) {}
  INFERRY_REARRANGE("Transpose");
  Placement placement() const override { return is_alias ? Placement::kAlias : Placement::kDevice; }

  Shape order;
  bool is_alias = false;  // Only axes of size 1 change places.
};

// Broadcasts the input and `target` to their common shape, as elementwise operators do.
struct Broadcast final : Rearrange {
  explicit Broadcast(Shape target) : target(std::move(target)) {}
  INFERRY_REARRANGE("Broadcast");

  Shape target;
};

struct Tile final : Rearrange {
  Tile(int axis, int64_t times) : axis(axis), times(times) {}
  INFERRY_REARRANGE("Tile");

  int axis;
  int64_t times;
};

// The second input is the one element to pad with.
struct Pad final : Rearrange {
  Pad(Shape before, Shape after) : before(std::move(before)), after(std::move(after)) {}
  INFERRY_REARRANGE("Pad");

  Shape before;
  Shape after;
};

// Pads one axis with the input's own elements.
struct Extend final : Rearrange {
  enum class Kind {
    kReflect,  // c b | a b c | b a
    kMirror,   // b a | a b c | c b
    kEdge,     // a a | a b c | c c
    kWrap,     // b c | a b c | a b
  };

  Extend(Kind kind, int axis, int64_t before, int64_t after)
      : kind(kind), axis(axis), before(before), after(after) {}
  INFERRY_REARRANGE("Extend");

  Kind kind;
  int axis;
  int64_t before;
  int64_t after;
};

// Moves blocks of pixels of [N,H,W,C] into the channel or batch axis, or back.
struct Reblock final : Rearrange {
  enum class Kind { kSpaceToDepth, kDepthToSpace, kSpaceToBatch, kBatchToSpace };

  Reblock(Kind kind, int64_t height, int64_t width) : kind(kind), height(height), width(width) {}
  INFERRY_REARRANGE("Reblock");

  Kind kind;
  int64_t height;
  int64_t width;
};

#undef INFERRY_REARRANGE

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_REARRANGE_H_
