// com.microsoft.MatMulNBits: a product with weights of 2, 4 or 8 bits, quantized in blocks.

#include <bit>
#include <cmath>
#include <cstdint>

#include "engine/import/onnx/rules.h"

namespace inferry {
namespace {

absl::StatusOr<Tensor> ConstantInput(OnnxNode& node, size_t position, const char* name,
                                     int64_t count) {
  ASSIGN_OR_RETURN(const ValueId id, node.Input(position));
  const Value& value = node.graph().values[id];
  if (!value.is_constant)
    return absl::UnimplementedError(absl::StrCat(name, " must be a constant"));
  if (ElementCount(value.shape) == count) return *value.data;
  return InvalidArgument(name, " has shape ", ToString(value.shape), "; it needs ", count,
                         " values");
}

// Each byte holds several values, the first in its lowest bits. Rows start at whole bytes.
Tensor Unpacked(const Tensor& packed, int64_t rows, int64_t columns, int64_t bits) {
  Tensor values(DType::kUint8, {rows, columns});
  uint8_t* next = values.mutable_values<uint8_t>().data();
  for (int64_t row = 0; row < rows; ++row) {
    const uint8_t* bytes = &packed.values<uint8_t>()[row * (packed.bytes().size() / rows)];
    for (int64_t bit = 0; bit < columns * bits; bit += bits)
      *next++ = bytes[bit >> 3] >> (bit & 7) & ((1 << bits) - 1);
  }
  return values;
}

absl::StatusOr<std::vector<int64_t>> ZeroPoints(OnnxNode& node, int64_t rows, int64_t blocks,
                                                int64_t bits) {
  if (!node.HasInput(3)) return std::vector<int64_t>(rows * blocks, 1 << (bits - 1));
  ASSIGN_OR_RETURN(const ValueId given, node.Input(3));
  const bool is_packed = node.type(given).dtype == DType::kUint8;
  ASSIGN_OR_RETURN(const Tensor stored,
                   ConstantInput(node, 3, "zero_points",
                                 rows * (is_packed ? CeilDiv<int64_t>(blocks * bits, 8) : blocks)));
  std::vector<int64_t> zero_points;
  for (const double zero : ToDoubles(is_packed ? Unpacked(stored, rows, blocks, bits) : stored)) {
    if (!(zero >= 0 && zero <= 255) || zero != std::trunc(zero)) {
      return absl::UnimplementedError(absl::StrCat(
          "a zero point is ", zero, "; quantize with whole zero points, as the RTN method does"));
    }
    zero_points.push_back(static_cast<int64_t>(zero));
  }
  return zero_points;
}

absl::Status ImportMatMulNBits(OnnxNode& node) {
  node.Ignore("accuracy_level");  // It allows less precision than FP32, and demands none.
  node.RefuseUnless("weight_prepacked", 0);
  const int64_t rows = node.Int("N", 0);
  const int64_t depth = node.Int("K", 0);
  const int64_t bits = node.Int("bits", 4);
  const int64_t block_size = node.Int("block_size", 0);
  if (bits != 2 && bits != 4 && bits != 8)
    return absl::UnimplementedError(absl::StrCat("bits is ", bits, "; it must be 2, 4 or 8"));
  if (block_size < 16 || !std::has_single_bit(static_cast<uint64_t>(block_size)))
    return InvalidArgument("block_size is ", block_size, "; it must be a power of two from 16 on");
  if (rows < 1 || depth < 1) return InvalidArgument("N is ", rows, " and K is ", depth);
  RETURN_IF_ERROR(CheckShape({rows, depth}));
  if (node.HasInput(4))
    return absl::UnimplementedError("g_idx is not supported; quantize without desc_act");
  const int64_t blocks = CeilDiv(depth, block_size);
  ASSIGN_OR_RETURN(const Tensor packed,
                   ConstantInput(node, 1, "B", rows * blocks * block_size * bits / 8));
  if (packed.dtype() != DType::kUint8)
    return InvalidArgument("B has type ", NameOf(packed.dtype()), "; it must be UINT8");
  RETURN_IF_ERROR(node.FloatInput(2).status());
  ASSIGN_OR_RETURN(const Tensor scales, ConstantInput(node, 2, "scales", rows * blocks));
  Quantization steps = {.scales = {scales.values<float>().begin(), scales.values<float>().end()},
                        .block_size = block_size};
  ASSIGN_OR_RETURN(steps.zero_points, ZeroPoints(node, rows, blocks, bits));
  const ValueId weights = node.graph().AddConstant("", Unpacked(packed, rows, depth, bits), steps);
  return node.Emit(node.PlusInput(node.Linear(node.FloatInput(0), weights), 5));
}

constexpr OnnxRule kRules[] = {{"com.microsoft.MatMulNBits", ImportMatMulNBits}};

}  // namespace

absl::Span<const OnnxRule> OnnxLowBitRules() { return kRules; }

}  // namespace inferry
