// Operators with weights or windows.

#include "engine/import/onnx/layers.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/base/text.h"
#include "engine/import/onnx/rules.h"
#include "engine/ops/conv.h"
#include "engine/ops/elementwise.h"
#include "engine/ops/gather.h"
#include "engine/ops/matmul.h"
#include "engine/ops/overlap_add.h"
#include "engine/ops/pool.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reshape.h"

namespace inferry {
namespace {

// A window along each spatial axis.
struct Windows {
  std::vector<WindowAxis> axes;
  Padding padding;

  // The window over the last one or two axes.
  Window Last() const {
    return {axes.size() > 1 ? axes[axes.size() - 2] : WindowAxis(), axes.back(), padding};
  }
};

absl::StatusOr<Windows> ReadWindows(OnnxNode& node, ValueId input, const Shape& sizes,
                                    int most_axes) {
  const int count = node.rank(input) - 2;
  if (count < 1 || count > most_axes) {
    return absl::UnimplementedError(
        absl::StrCat("the input has shape ", ToString(node.shape(input)), "; it must have 1 to ",
                     most_axes, " spatial axes"));
  }
  if (Rank(sizes) != count || node.Ints("kernel_shape", sizes) != sizes) {
    return InvalidArgument("a window of ", ToString(sizes), " does not fit kernel_shape, or shape ",
                           ToString(node.shape(input)));
  }
  const Shape strides = node.Ints("strides", Shape(count, 1));
  const Shape dilations = node.Ints("dilations", Shape(count, 1));
  Shape margins = node.Ints("pads", Shape(size_t{2} * count, 0));
  if (std::ranges::min(margins) < 0) return InvalidArgument("pads are ", ToString(margins));
  const auto automatic =
      node.Choice<std::optional<Padding>>("auto_pad", {{"NOTSET", std::nullopt},
                                                       {"VALID", Padding::kValid},
                                                       {"SAME_UPPER", Padding::kSame},
                                                       {"SAME_LOWER", Padding::kSameLower}});
  if (automatic) std::ranges::fill(margins, 0);
  Windows windows = {.padding = automatic.value_or(Padding::kValid)};
  for (int i = 0; i < count; ++i)
    windows.axes.push_back({sizes[i], strides[i], dilations[i], margins[i], margins[count + i]});
  return windows;
}

absl::StatusOr<Windows> ReadConvWindows(OnnxNode& node, ValueId input, ValueId weights,
                                        int most_axes) {
  if (!node.is_constant(weights)) {
    return absl::UnimplementedError(
        absl::StrCat("the weights, ", Quoted(node.graph().values[weights].name),
                     ", depend on the request; they must be constants"));
  }
  const Shape shape = node.shape(weights);
  RETURN_IF_ERROR(CheckShape(shape));
  return ReadWindows(node, input, {shape.begin() + std::min(Rank(shape), 2), shape.end()},
                     most_axes);
}

// The constant [O,(KH,)KW,C] as [O,KH,KW,C].
ValueId WithFourAxes(OnnxNode& node, ValueId weights) {
  const Value value = node.graph().values[weights];
  if (value.shape.size() == 4) return weights;
  Tensor data(value.dtype, AsImage(value.shape));
  std::copy_n(value.data->bytes().data(), value.data->bytes().size(), data.mutable_bytes().data());
  return node.graph().AddConstant("", data, value.quantization);
}

// A constant bias is folded into the layer later.
absl::Status EmitWithBias(OnnxNode& node, const Operand& channels_last) {
  return node.Emit(node.MoveAxis(
      node.HasInput(2) ? node.Apply(kAdd, {channels_last, node.FloatInput(2)}) : channels_last, -1,
      1));
}

absl::Status ImportConv(OnnxNode& node) {
  return EmitWithBias(node, Convolve(node, node.FloatInput(0), node.Weights(1, 0)));
}

// Converts the file's output_shape, output_padding and auto_pad to explicit margins.
absl::Status SetTransposedMargins(OnnxNode& node, const Shape& input, Windows& windows) {
  const size_t count = windows.axes.size();
  const Shape extra = node.Ints("output_padding", Shape(count, 0));
  const Shape wanted = node.Ints("output_shape");
  if (!wanted.empty() && wanted.size() != count && wanted.size() != count + 2)
    return InvalidArgument("output_shape is ", ToString(wanted), " for shape ", ToString(input));
  for (size_t i = 0; i < count; ++i) {
    WindowAxis& axis = windows.axes[i];
    if (!wanted.empty() || windows.padding != Padding::kValid) {
      if (!wanted.empty() && input[2 + i] == kDynamic)
        return absl::UnimplementedError(
            "output_shape needs an input of fixed size; export with pads");
      const int64_t shortfall =
          wanted.empty() ? 0 : wanted[wanted.size() - count + i] - input[2 + i] * axis.stride;
      const int64_t total = axis.span() + extra[i] - axis.stride - shortfall;
      axis.margin_before =
          std::max<int64_t>(0, windows.padding == Padding::kSame ? total / 2 : total - total / 2);
      axis.margin_after = total - axis.margin_before;
    }
    axis.margin_after -= extra[i];
  }
  windows.padding = Padding::kValid;
  return absl::OkStatus();
}

// A pointwise convolution makes each pixel's patch.
absl::Status ImportConvTranspose(OnnxNode& node) {
  ASSIGN_OR_RETURN(const ValueId input, node.FloatInput(0));
  ASSIGN_OR_RETURN(const ValueId weights, node.FloatInput(1));
  ASSIGN_OR_RETURN(Windows windows, ReadConvWindows(node, input, weights, 2));
  RETURN_IF_ERROR(windows.Last().OutputShape({1, kDynamic, kDynamic, 1}).status());
  RETURN_IF_ERROR(SetTransposedMargins(node, node.shape(input), windows));
  const Shape shape = node.shape(weights);
  const int64_t groups = node.Int("group", 1);
  if (groups < 1 || shape[0] % groups != 0)
    return InvalidArgument("weights of shape ", ToString(shape), " do not form ", groups,
                           " groups");
  const int64_t taps = ElementCount(shape) / shape[0] / shape[1];
  const int64_t depth = shape[0] / groups;
  const Operand by_tap =
      node.Reorder(node.Add(Reshape({groups, depth, shape[1], taps}), {weights}), {0, 3, 2, 1});
  Operand patches =
      node.Add(Conv({}, groups, {}),
               {node.MoveAxis(input, 1, -1), node.Add(Reshape({kDynamic, 1, 1, depth}), {by_tap}),
                node.Zeros({groups * taps * shape[1]})});
  if (const int pixel_axes = node.rank(input) - 1; groups > 1) {
    patches =
        node.MoveAxis(node.Add(Reshape({groups, taps, shape[1]}, pixel_axes), {patches}), -3, -2);
    patches = node.Add(Reshape({groups * taps * shape[1]}, pixel_axes), {patches});
  }
  return EmitWithBias(node, node.Add(OverlapAdd(windows.Last(), kDynamic, kDynamic, {}),
                                     {patches, node.Zeros({groups * shape[1]})}));
}

// Pools [N,D,H,W,C] over its height and width, and then over its depth.
Operand PoolVolume(OnnxNode& node, Pool::Kind kind, const Windows& windows, const Operand& volume) {
  const auto size = [&](const Operand& value, int axis) { return node.SizeOf(value, axis); };
  const Operand rest = node.Scalar(-1, DType::kInt64);
  const Operand planes =
      node.Add(Pool(kind, windows.Last(), {}),
               {node.ReshapeTo(
                   volume, node.List({rest, size(volume, 2), size(volume, 3), size(volume, 4)}))});
  const Operand columns =
      node.Add(Pool(kind, {windows.axes[0], {}, windows.padding}, {}),
               {node.ReshapeTo(
                   planes, node.List({size(volume, 0), size(volume, 1), rest, size(volume, 4)}))});
  return node.ReshapeTo(columns, node.List({size(volume, 0), size(columns, 1), size(planes, 1),
                                            size(planes, 2), size(volume, 4)}));
}

// For [N,D,H,W,C] and [O,KD,KH,KW,C], sums a 2-D convolution for each of the window's planes.
Operand ConvolveVolume(OnnxNode& node, const Windows& windows, const Operand& volume,
                       const Operand& kernel) {
  constexpr int64_t kDeepestWindow = 256;
  ASSIGN_OR_RETURN(const ValueId weights, kernel);
  const Window depth = {windows.axes[0], {}, windows.padding};
  RETURN_IF_ERROR(depth.OutputShape({1, kDynamic, 1, 1}).status());
  if (depth.y.size > kDeepestWindow)
    return InvalidArgument("the window has ", depth.y.size, " planes; the limit is ",
                           kDeepestWindow);
  const auto pad = [depth](absl::Span<const Numbers> settings) -> absl::StatusOr<Pad> {
    Pad margins({0, depth.y.margin_before, 0, 0, 0}, {0, depth.y.margin_after, 0, 0, 0});
    if (depth.padding == Padding::kValid) return margins;
    const double size = settings[0][0];
    const auto stride = static_cast<double>(depth.y.stride);
    const double total = std::max(
        (std::ceil(size / stride) - 1) * stride + static_cast<double>(depth.y.span()) - size, 0.0);
    const double before =
        depth.padding == Padding::kSame ? std::floor(total / 2) : std::ceil(total / 2);
    const Shape amounts = ToSizes({before, total - before});
    margins.before[1] = amounts[0], margins.after[1] = amounts[1];
    return margins;
  };
  const Operand padded = node.AddBound(pad, {volume, node.Scalar(0)}, {node.SizeOf(volume, 1)});
  const auto size = [&](const Operand& value, int axis) { return node.SizeOf(value, axis); };
  const ValueId rest = node.Integer(-1);
  Operand sum;
  for (int64_t plane = 0; plane < depth.y.size; ++plane) {
    Slice::Range range = {plane * depth.y.dilation, std::nullopt, depth.y.stride};
    if (plane + 1 < depth.y.size) range.end = (plane + 1 - depth.y.size) * depth.y.dilation;
    const Operand images =
        node.ReshapeTo(node.Add(Slice(1, range), {padded}),
                       node.List({rest, size(volume, 2), size(volume, 3), size(volume, 4)}));
    const Operand part =
        node.Add(Conv(windows.Last(), node.Int("group", 1), {}),
                 {images, node.Add(Gather::AlongAxis(1, 0), {weights, node.Integer(plane)}),
                  node.Zeros({node.shape(weights)[0]})});
    sum = plane == 0 ? part : node.Apply(kAdd, {part, sum});
  }
  return node.ReshapeTo(
      sum, node.List({size(volume, 0), rest, size(sum, 1), size(sum, 2), size(sum, 3)}));
}

// MaxPool's indices into the whole input, in row-major or column-major order.
Operand MaxPositions(OnnxNode& node, ValueId input, const Window& window, bool by_columns) {
  const auto whole = [&](double number) { return node.Scalar(number, DType::kInt64); };
  const Operand image = node.Convert(node.MoveAxis(input, 1, -1), {});
  Operand position = node.MoveAxis(
      node.Add(Pool(Pool::Kind::kMaxPosition, window, {}), {image}, ElementType{DType::kInt64}), -1,
      1);
  const Operand width = node.SizeOf(input, -1);
  const Operand height = node.rank(input) == 4 ? node.SizeOf(input, 2) : whole(1);
  if (by_columns) {
    position = node.Apply(
        kAdd, {node.Apply(kMultiply, {node.Apply(kRemainder, {position, width}), height}),
               node.Apply(kDivide, {position, width})});
  }
  Operands sizes(node.rank(input), whole(1));
  for (const int axis : {0, 1}) sizes[axis] = node.SizeOf(input, axis);
  const Operand planes =
      node.Range(whole(0), node.Apply(kMultiply, {sizes[0], sizes[1]}), whole(1), DType::kInt64);
  const Operand starts = node.Apply(kMultiply, {planes, node.Apply(kMultiply, {height, width})});
  return node.Apply(kAdd, {position, node.ReshapeTo(starts, node.List(sizes))});
}

// Where automatic padding comes out negative, ONNX Runtime shifts the windows of a pool inwards,
// while the frameworks that write such files do not.
absl::Status CheckAutomaticPadding(const Windows& windows, const Shape& input) {
  if (windows.padding != Padding::kSame && windows.padding != Padding::kSameLower)
    return absl::OkStatus();
  for (size_t i = 0; i < windows.axes.size(); ++i) {
    const WindowAxis& axis = windows.axes[i];
    if (axis.size < 1 || axis.stride < 1 || axis.dilation < 1) continue;  // Pool reports it.
    const int64_t size = input[2 + i];
    const int64_t from_last_window = size == kDynamic ? axis.stride : (size - 1) % axis.stride + 1;
    if (from_last_window - axis.span() < 2) continue;
    return absl::UnimplementedError(
        absl::StrCat("runtimes disagree about auto_pad with a stride of ", axis.stride,
                     " and a window of ", axis.span(), "; export the model with pads"));
  }
  return absl::OkStatus();
}

template <bool kIsMax>
absl::Status ImportPool(OnnxNode& node) {
  ASSIGN_OR_RETURN(const ValueId input, node.Input(0));
  if (!kIsMax || SizeOf(node.type(input).dtype) > 1) RETURN_IF_ERROR(node.FloatInput(0).status());
  ASSIGN_OR_RETURN(Windows windows,
                   ReadWindows(node, input, node.Ints("kernel_shape"), node.HasOutput(1) ? 2 : 3));
  RETURN_IF_ERROR(CheckAutomaticPadding(windows, node.shape(input)));
  if (node.Int("ceil_mode", 0) != 0 && windows.padding == Padding::kValid)
    windows.padding = Padding::kCeil;
  const Pool::Kind kind = kIsMax                                  ? Pool::Kind::kMax
                          : node.Int("count_include_pad", 0) != 0 ? Pool::Kind::kAverageWithMargins
                                                                  : Pool::Kind::kAverage;
  const bool by_columns = node.Int("storage_order", 0) != 0;
  if (kIsMax && node.HasOutput(1))
    RETURN_IF_ERROR(node.Emit(MaxPositions(node, input, windows.Last(), by_columns), 1));
  const Operand image = node.MoveAxis(input, 1, -1);
  return node.Emit(node.MoveAxis(windows.axes.size() == 3
                                     ? PoolVolume(node, kind, windows, image)
                                     : node.Add(Pool(kind, windows.Last(), {}), {image}),
                                 -1, 1));
}

absl::Status ImportMatMul(OnnxNode& node) {
  ASSIGN_OR_RETURN(const ValueId b, node.FloatInput(1));
  return node.Emit(
      MultiplyMatrices(node, node.FloatInput(0), node.rank(b) == 2 ? node.Weights(1, 1) : b));
}

absl::Status ImportGemm(OnnxNode& node) {
  for (const size_t position : {0, 1}) {
    ASSIGN_OR_RETURN(const ValueId operand, node.Input(position));
    if (node.rank(operand) != 2)
      return InvalidArgument("input ", position, " has shape ", ToString(node.shape(operand)),
                             "; it must be a matrix");
  }
  const auto scaled = [&](const Operand& value, float factor) {
    return factor == 1 ? value : node.Apply(kMultiply, {value, node.Scalar(factor)});
  };
  const Operand a =
      node.Reorder(node.FloatInput(0), node.Int("transA", 0) != 0 ? Shape{1, 0} : Shape{0, 1});
  const int channel_axis = node.Int("transB", 0) != 0 ? 0 : 1;
  const Operand weights =
      node.Reorder(node.Weights(1, channel_axis), {channel_axis, 1 - channel_axis});
  const Operand product = scaled(node.Linear(a, weights), node.Float("alpha", 1));
  const float beta = node.Float("beta", 1);
  if (!node.HasInput(2) || beta == 0) return node.Emit(product);
  return node.Emit(node.Apply(kAdd, {product, scaled(node.FloatInput(2), beta)}));
}

constexpr OnnxRule kRules[] = {
    {"AveragePool", ImportPool<false>},
    {"Conv", ImportConv},
    {"ConvTranspose", ImportConvTranspose},
    {"Gemm", ImportGemm},
    {"MatMul", ImportMatMul},
    {"MaxPool", ImportPool<true>},
};

}  // namespace

Operand Convolve(OnnxNode& node, const Operand& data, const Operand& kernel) {
  ASSIGN_OR_RETURN(const ValueId input, data);
  ASSIGN_OR_RETURN(ValueId weights, kernel);
  ASSIGN_OR_RETURN(const Windows windows, ReadConvWindows(node, input, weights, 3));
  ASSIGN_OR_RETURN(weights, node.MoveAxis(weights, 1, -1));
  if (node.rank(input) == 5)
    return ConvolveVolume(node, windows, node.MoveAxis(input, 1, -1), node.Convert(weights, {}));
  return node.Add(Conv(windows.Last(), node.Int("group", 1), {}),
                  {node.MoveAxis(input, 1, -1), WithFourAxes(node, weights),
                   node.Zeros({node.shape(weights)[0]})});
}

Operand MultiplyMatrices(OnnxNode& node, const Operand& left, const Operand& right) {
  ASSIGN_OR_RETURN(const ValueId a, left);
  ASSIGN_OR_RETURN(const ValueId b, right);
  if (node.is_constant(b) && node.rank(b) == 2) return node.Linear(a, node.MoveAxis(b, 0, 1));
  // A vector is a row on the left and a column on the right.
  const bool is_row = node.rank(a) == 1;
  const bool is_column = node.rank(b) == 1;
  ASSIGN_OR_RETURN(const ValueId product,
                   node.Add(MatMul(), {is_row ? node.Add(Unsqueeze(0b01), {a}) : a,
                                       is_column ? node.Add(Unsqueeze(0b10), {b}) : b}));
  const AxisSet added = ((is_row ? 0b01U : 0) | (is_column ? 0b10U : 0))
                        << (node.rank(product) - 2);
  return added.any() ? node.Add(Squeeze(added), {product}) : product;
}

absl::Span<const OnnxRule> OnnxLayerRules() { return kRules; }

}  // namespace inferry
