// Operators that move elements.

#include <algorithm>
#include <bit>
#include <optional>
#include <vector>

#include "engine/import/tflite_rules.h"
#include "engine/ops/gather.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reshape.h"

namespace inferry {
namespace {

absl::Status EmitConcat(TfliteNode& node, std::vector<ValueId> inputs, int axis) {
  ASSIGN_OR_RETURN(const ElementType output, node.OutputType());
  for (ValueId& input : inputs) {
    if (!node.type(input).is_quantized() || !output.is_quantized()) continue;
    ASSIGN_OR_RETURN(input, node.Convert(input, output));
  }
  return node.Emit(Concat(axis), inputs);
}

absl::Status ImportConcat(TfliteNode& node) {
  const tflite::ConcatOptions* options = node.op().options_as_ConcatOptions();
  if (options != nullptr && options->activation() != tflite::Activation::NONE) {
    return absl::UnimplementedError("a fused activation is not supported here, nor by LiteRT");
  }
  ASSIGN_OR_RETURN(const std::vector<ValueId> inputs, node.Inputs(node.input_count()));
  ASSIGN_OR_RETURN(const int axis,
                   ResolveAxis(options == nullptr ? 0 : options->axis(), node.shape(inputs[0])));
  return EmitConcat(node, inputs, axis);
}

absl::Status ImportPack(TfliteNode& node) {
  const tflite::StackOptions* options = node.op().options_as_PackOptions();
  ASSIGN_OR_RETURN(std::vector<ValueId> inputs, node.Inputs(node.input_count()));
  Shape stacked = node.shape(inputs[0]);
  stacked.push_back(1);
  RETURN_IF_ERROR(CheckShape(stacked));
  ASSIGN_OR_RETURN(const int axis, ResolveAxis(options == nullptr ? 0 : options->axis(), stacked));
  for (ValueId& input : inputs) {
    ASSIGN_OR_RETURN(input, node.Add(Unsqueeze(1U << axis), {input}));
  }
  return EmitConcat(node, inputs, axis);
}

// Cuts an axis into pieces of the given sizes, of which one may be -1 for the rest.
absl::Status EmitPieces(TfliteNode& node, ValueId input, int axis, Shape sizes, bool drop_axis) {
  const int64_t length = node.shape(input)[axis];
  int64_t listed = 0;
  for (const int64_t size : sizes) listed += std::max<int64_t>(size, 0);
  if (auto* rest = std::ranges::find(sizes, kOpen); rest != sizes.end())
    *rest = length - std::exchange(listed, length);
  if (length == kOpen || listed != length || sizes.size() != node.output_count() ||
      std::ranges::min(sizes) < 1) {
    return InvalidArgument("axis ", axis, " of ", ToString(node.shape(input)),
                           " cannot be cut into ", node.output_count(), " pieces of sizes ",
                           ToString(sizes));
  }
  int64_t start = 0;
  for (size_t i = 0; i < sizes.size(); start += sizes[i++]) {
    const Slice slice(axis, {start, start + sizes[i]});
    if (!drop_axis) {
      RETURN_IF_ERROR(node.Emit(slice, {input}, i));
      continue;
    }
    ASSIGN_OR_RETURN(const ValueId piece, node.Add(slice, {input}));
    RETURN_IF_ERROR(node.Emit(Squeeze(1U << axis), {piece}, i));
  }
  return absl::OkStatus();
}

absl::Status ImportSplit(TfliteNode& node) {
  ASSIGN_OR_RETURN(const ValueId input, node.Input(1));
  ASSIGN_OR_RETURN(const int axis, node.AxisInput(0, node.shape(input)));
  const int64_t pieces = std::max<int64_t>(static_cast<int64_t>(node.output_count()), 1);
  return EmitPieces(node, input, axis, Shape(pieces, node.shape(input)[axis] / pieces), false);
}

absl::Status ImportSplitV(TfliteNode& node) {
  ASSIGN_OR_RETURN(const ValueId input, node.Input(0));
  ASSIGN_OR_RETURN(const Shape sizes, node.IntegerInput(1, node.output_count()));
  ASSIGN_OR_RETURN(const int axis, node.AxisInput(2, node.shape(input)));
  return EmitPieces(node, input, axis, sizes, false);
}

absl::Status ImportUnpack(TfliteNode& node) {
  const tflite::StackOptions* options = node.op().options_as_UnpackOptions();
  ASSIGN_OR_RETURN(const ValueId input, node.Input(0));
  ASSIGN_OR_RETURN(const int axis,
                   ResolveAxis(options == nullptr ? 0 : options->axis(), node.shape(input)));
  return EmitPieces(node, input, axis, Shape(node.output_count(), 1), true);
}

absl::Status ImportSlice(TfliteNode& node) {
  ASSIGN_OR_RETURN(const ValueId input, node.Input(0));
  const Shape shape = node.shape(input);
  ASSIGN_OR_RETURN(const Shape begin, node.IntegerInput(1, shape.size()));
  ASSIGN_OR_RETURN(const Shape size, node.IntegerInput(2, shape.size()));
  std::vector<Slice::Range> ranges;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (begin[axis] < 0 || size[axis] < -1 ||
        (shape[axis] != kOpen && begin[axis] + size[axis] > shape[axis])) {
      return InvalidArgument("shape ", ToString(shape), " has no slice of size ", ToString(size),
                             " at ", ToString(begin));
    }
    ranges.push_back(
        {begin[axis], size[axis] == -1 ? std::nullopt : std::optional(begin[axis] + size[axis])});
  }
  return node.Emit(Slice(ranges), {input});
}

// New axes are added first, then all axes are sliced, then the shrunk ones are dropped.
absl::Status ImportStridedSlice(TfliteNode& node) {
  ASSIGN_OR_RETURN(const auto* options, Required(node.op().options_as_StridedSliceOptions()));
  ASSIGN_OR_RETURN(const ValueId input, node.Input(0));
  ASSIGN_OR_RETURN(const Shape begin, node.IntegerInput(1));
  ASSIGN_OR_RETURN(const Shape end, node.IntegerInput(2, begin.size()));
  ASSIGN_OR_RETURN(const Shape steps, node.IntegerInput(3, begin.size()));
  const int entries = Rank(begin);
  const uint32_t listed = (1U << std::min(entries, kMaxRank + 1)) - 1;
  const uint32_t ellipsis = options->ellipsis_mask() & listed;
  const uint32_t new_axes = options->new_axis_mask() & listed & ~ellipsis;
  const int rank = Rank(node.shape(input)) + std::popcount(new_axes);
  const int skipped = rank - (entries - std::popcount(ellipsis));
  if (rank > kMaxRank || skipped < 0 || std::popcount(ellipsis) > 1) {
    return InvalidArgument(entries, " ranges with these masks do not fit shape ",
                           ToString(node.shape(input)));
  }

  std::vector<Slice::Range> ranges;
  AxisSet added;
  AxisSet dropped;
  for (int i = 0; i < entries; ++i) {
    const auto has = [i](uint32_t mask) { return (mask >> i & 1) != 0; };
    if (has(ellipsis)) {
      ranges.resize(ranges.size() + skipped);
      continue;
    }
    const size_t axis = ranges.size();
    Slice::Range& range = ranges.emplace_back();
    if (has(new_axes)) {
      added.set(axis);
    } else if (has(options->shrink_mask())) {
      dropped.set(axis);
      range.begin = has(options->begin_mask()) ? 0 : begin[i];
      if (range.begin != -1) range.end = *range.begin + 1;
    } else {
      if (!has(options->begin_mask())) range.begin = begin[i];
      if (!has(options->end_mask())) range.end = end[i] + (options->end_is_offset() ? begin[i] : 0);
      range.step = steps[i];
    }
  }
  ASSIGN_OR_RETURN(ValueId value, added.any() ? node.Add(Unsqueeze(added), {input}) : input);
  ASSIGN_OR_RETURN(value, node.Add(Slice(ranges), {value}));
  return dropped.any() ? node.Emit(Squeeze(dropped), {value}) : node.EmitSame(value);
}

absl::Status ImportReverse(TfliteNode& node) {
  ASSIGN_OR_RETURN(const ValueId input, node.Input(0));
  ASSIGN_OR_RETURN(const Shape listed, node.IntegerInput(1));
  ASSIGN_OR_RETURN(const AxisSet axes, ResolveAxes(listed, node.shape(input)));
  std::vector<Slice::Range> ranges(node.shape(input).size());
  for (size_t axis = 0; axis < ranges.size(); ++axis) ranges[axis].step = axes[axis] ? -1 : 1;
  return node.Emit(Slice(ranges), {input});
}

absl::Status ImportTranspose(TfliteNode& node) {
  ASSIGN_OR_RETURN(Shape order, node.IntegerInput(1));
  for (int64_t& axis : order) axis += axis < 0 ? Rank(order) : 0;
  return node.EmitOnInputs(Transpose(order), 1);
}

absl::Status ImportTile(TfliteNode& node) {
  ASSIGN_OR_RETURN(ValueId value, node.Input(0));
  ASSIGN_OR_RETURN(const Shape times, node.IntegerInput(1, node.shape(value).size()));
  for (int axis = Rank(times) - 1; axis >= 0; --axis) {
    if (times[axis] == 1) continue;
    ASSIGN_OR_RETURN(value, node.Add(Tile(axis, times[axis]), {value}));
  }
  return node.EmitSame(value);
}

absl::Status ImportBroadcastTo(TfliteNode& node) {
  ASSIGN_OR_RETURN(const Shape target, node.IntegerInput(1));
  return node.EmitOnInputs(Broadcast(target), 1);
}

// `amounts` has a pair for each axis. Without a `filler` the padding is the real number zero.
absl::StatusOr<ValueId> AddPad(TfliteNode& node, ValueId input, const Shape& amounts,
                               std::optional<ValueId> filler) {
  Shape before;
  Shape after;
  for (size_t i = 0; i < amounts.size(); ++i) (i % 2 == 0 ? before : after).push_back(amounts[i]);
  const ElementType type = node.type(input);
  if (!filler)
    filler = node.graph().AddConstant("", WholeTensor(type.dtype, {}, {type.zero_point()}));
  return node.Add(Pad(before, after), {input, *filler});
}

absl::Status ImportPad(TfliteNode& node) {
  ASSIGN_OR_RETURN(const ValueId input, node.Input(0));
  ASSIGN_OR_RETURN(const Shape amounts, node.IntegerInput(1, 2 * node.shape(input).size()));
  std::optional<ValueId> filler;
  if (node.HasInput(2)) {
    ASSIGN_OR_RETURN(filler, node.Input(2));
  }
  ASSIGN_OR_RETURN(const ValueId padded, AddPad(node, input, amounts, filler));
  return node.EmitSame(padded);
}

absl::Status ImportMirrorPad(TfliteNode& node) {
  const tflite::MirrorPadOptions* options = node.op().options_as_MirrorPadOptions();
  ASSIGN_OR_RETURN(ValueId value, node.Input(0));
  ASSIGN_OR_RETURN(const Shape amounts, node.IntegerInput(1, 2 * node.shape(value).size()));
  for (size_t i = 0; i < amounts.size(); i += 2) {
    if (amounts[i] == 0 && amounts[i + 1] == 0) continue;
    ASSIGN_OR_RETURN(value, node.Add(MirrorPad(static_cast<int>(i / 2), amounts[i], amounts[i + 1],
                                               options != nullptr && options->mode() != 0),
                                     {value}));
  }
  return node.EmitSame(value);
}

template <Reblock::Kind kKind>
absl::Status ImportDepthBlocks(TfliteNode& node) {
  ASSIGN_OR_RETURN(const auto* options, Required(kKind == Reblock::Kind::kSpaceToDepth
                                                     ? node.op().options_as_SpaceToDepthOptions()
                                                     : node.op().options_as_DepthToSpaceOptions()));
  return node.EmitOnInputs(Reblock(kKind, options->size(), options->size()), 1);
}

// Pads before blocks go to the batch, and crops after they come back. [N,H,C] has a width of 1.
template <Reblock::Kind kKind>
absl::Status ImportBatchBlocks(TfliteNode& node) {
  ASSIGN_OR_RETURN(ValueId value, node.Input(0));
  const bool has_width = Rank(node.shape(value)) != 3;
  ASSIGN_OR_RETURN(Shape block, node.IntegerInput(1, has_width ? 2 : 1));
  ASSIGN_OR_RETURN(Shape margins, node.IntegerInput(2, 2 * block.size()));
  if (std::ranges::min(margins) < 0 || Rank(node.shape(value)) != Rank(block) + 2) {
    return InvalidArgument("the margins ", ToString(margins), " do not fit shape ",
                           ToString(node.shape(value)));
  }
  block.resize(2, 1);
  margins.resize(4, 0);
  const bool has_margins = std::ranges::max(margins) > 0;
  if (!has_width) {
    ASSIGN_OR_RETURN(value, node.Add(Unsqueeze(0b100), {value}));
  }
  if (kKind == Reblock::Kind::kSpaceToBatch && has_margins) {
    ASSIGN_OR_RETURN(
        value, AddPad(node, value, {0, 0, margins[0], margins[1], margins[2], margins[3], 0, 0},
                      std::nullopt));
  }
  ASSIGN_OR_RETURN(value, node.Add(Reblock(kKind, block[0], block[1]), {value}));
  if (kKind == Reblock::Kind::kBatchToSpace && has_margins) {
    const auto crop = [](int64_t before, int64_t after) {
      return Slice::Range{before, after == 0 ? std::nullopt : std::optional(-after)};
    };
    ASSIGN_OR_RETURN(
        value,
        node.Add(Slice({{}, crop(margins[0], margins[1]), crop(margins[2], margins[3])}), {value}));
  }
  return has_width ? node.EmitSame(value) : node.Emit(Squeeze(0b100), {value});
}

absl::Status ImportGather(TfliteNode& node) {
  const tflite::GatherOptions* options = node.op().options_as_GatherOptions();
  ASSIGN_OR_RETURN(const std::vector<ValueId> inputs, node.Inputs(2));
  ASSIGN_OR_RETURN(const int axis,
                   ResolveAxis(options == nullptr ? 0 : options->axis(), node.shape(inputs[0])));
  const int batch_axes = options == nullptr ? 0 : options->batch_axes();
  return node.Emit(Gather::AlongAxis(axis, batch_axes < 0 ? batch_axes + Rank(node.shape(inputs[1]))
                                                          : batch_axes),
                   inputs);
}

absl::Status ImportGatherNd(TfliteNode& node) { return node.EmitOnInputs(Gather::ByTuples(), 2); }

constexpr TfliteRule kRules[] = {
    {"BATCH_TO_SPACE_ND", ImportBatchBlocks<Reblock::Kind::kBatchToSpace>},
    {"BROADCAST_TO", ImportBroadcastTo},
    {"CONCATENATION", ImportConcat},
    {"DEPTH_TO_SPACE", ImportDepthBlocks<Reblock::Kind::kDepthToSpace>},
    {"GATHER", ImportGather},
    {"GATHER_ND", ImportGatherNd},
    {"MIRROR_PAD", ImportMirrorPad},
    {"PACK", ImportPack},
    {"PAD", ImportPad},
    {"PADV2", ImportPad},
    {"REVERSE_V2", ImportReverse},
    {"SLICE", ImportSlice},
    {"SPACE_TO_BATCH_ND", ImportBatchBlocks<Reblock::Kind::kSpaceToBatch>},
    {"SPACE_TO_DEPTH", ImportDepthBlocks<Reblock::Kind::kSpaceToDepth>},
    {"SPLIT", ImportSplit},
    {"SPLIT_V", ImportSplitV},
    {"STRIDED_SLICE", ImportStridedSlice},
    {"TILE", ImportTile},
    {"TRANSPOSE", ImportTranspose},
    {"UNPACK", ImportUnpack},
};

}  // namespace

absl::Span<const TfliteRule> TfliteLayoutRules() { return kRules; }

}  // namespace inferry
