// ONNX's sequences of tensors. Their lengths and positions must be known at load.

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "engine/import/onnx/rules.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reshape.h"

namespace inferry {
namespace {

using List = std::vector<ValueId>;

constexpr int64_t kMostTensors = 4096;

absl::StatusOr<List> ReadList(OnnxNode& node) {
  ASSIGN_OR_RETURN(const ValueId id, node.TensorOrSequence(0));
  const auto found = node.scope().sequences.find(id);
  if (found == node.scope().sequences.end()) return InvalidArgument("input 0 is not a sequence");
  // A loop that appends copies its list at each trip.
  RETURN_IF_ERROR(node.scope().inlining.SpendNodes(found->second.size() / 16));
  return found->second;
}

absl::Status CheckLength(int64_t length) {
  if (length <= kMostTensors) return absl::OkStatus();
  return InvalidArgument("a sequence has ", length, " tensors; the limit is ", kMostTensors);
}

absl::Status EmitList(OnnxNode& node, List list) {
  RETURN_IF_ERROR(CheckLength(std::ssize(list)));
  const ValueId id = node.Scalar(0);
  node.scope().sequences[id] = std::move(list);
  return node.Emit(id);
}

// An index from 0 to `last`, which is also the default.
absl::StatusOr<int64_t> ReadPosition(OnnxNode& node, size_t input, const List& list, int64_t last) {
  ASSIGN_OR_RETURN(const ValueId id, node.HasInput(input) ? node.Input(input) : node.Integer(last));
  const std::optional<int64_t> given = KnownInteger(node.graph(), id);
  if (!given)
    return absl::UnimplementedError("the position depends on the request; it must be a constant");
  const int64_t position = *given < 0 ? *given + std::ssize(list) : *given;
  if (position >= 0 && position <= last) return position;
  return InvalidArgument("the position ", *given, " is outside a sequence of ", list.size());
}

absl::Status ImportEmpty(OnnxNode& node) {
  node.Ignore("dtype");
  return EmitList(node, {});
}

absl::Status ImportConstruct(OnnxNode& node) {
  ASSIGN_OR_RETURN(const List list, node.Inputs());
  return EmitList(node, list);
}

absl::Status ImportInsert(OnnxNode& node) {
  ASSIGN_OR_RETURN(List list, ReadList(node));
  ASSIGN_OR_RETURN(const ValueId tensor, node.Input(1));
  ASSIGN_OR_RETURN(const int64_t position, ReadPosition(node, 2, list, std::ssize(list)));
  list.insert(list.begin() + position, tensor);
  return EmitList(node, list);
}

template <bool kErases>
absl::Status ImportPick(OnnxNode& node) {
  ASSIGN_OR_RETURN(List list, ReadList(node));
  ASSIGN_OR_RETURN(const int64_t position, ReadPosition(node, 1, list, std::ssize(list) - 1));
  if (!kErases) return node.Emit(list[position]);
  list.erase(list.begin() + position);
  return EmitList(node, list);
}

absl::Status ImportLength(OnnxNode& node) {
  ASSIGN_OR_RETURN(const List list, ReadList(node));
  return node.Emit(node.Integer(std::ssize(list)));
}

absl::Status ImportConcat(OnnxNode& node) {
  ASSIGN_OR_RETURN(const List list, ReadList(node));
  if (node.Int("new_axis", 0) != 0 || list.empty())
    return node.Emit(node.Stack(list, node.Int("axis", 0)));
  ASSIGN_OR_RETURN(const int axis, node.Axis(0, list[0]));
  return node.Emit(node.Add(Concat(axis), list));
}

absl::Status ImportSplit(OnnxNode& node) {
  ASSIGN_OR_RETURN(const ValueId input, node.Input(0));
  ASSIGN_OR_RETURN(const int axis, node.Axis(0, input));
  ASSIGN_OR_RETURN(ValueId sizes, node.HasInput(1) ? node.Input(1) : node.Integer(1));
  // ONNX ignores keepdims if there are sizes, but PyTorch's unbind and ONNX Runtime do not for a 1.
  const bool drops_axis = node.Int("keepdims", 1) == 0 && node.rank(sizes) == 0 &&
                          KnownInteger(node.graph(), sizes) == 1;
  if (node.rank(sizes) == 0) {
    const int64_t size = KnownInteger(node.graph(), sizes).value_or(0);
    const int64_t length = node.shape(input)[axis];
    if (size < 1 || length < 1)
      return absl::UnimplementedError(
          "the number of pieces must be fixed; export the model with that size fixed");
    RETURN_IF_ERROR(CheckLength(CeilDiv(length, size)));
    Numbers list(CeilDiv(length, size), static_cast<double>(size));
    list.back() = static_cast<double>((length - 1) % size + 1);
    sizes = node.Constant(DType::kInt64, {std::ssize(list)}, list);
  }
  const int64_t count = std::max<int64_t>(ElementCount(node.shape(sizes)), 1);
  RETURN_IF_ERROR(CheckLength(count));
  ASSIGN_OR_RETURN(List pieces,
                   node.Expand("Split", {input, sizes}, {{"axis", IntAttribute(axis)}}, count));
  for (ValueId& piece : pieces) {
    ASSIGN_OR_RETURN(piece, drops_axis ? node.Add(Squeeze(1U << axis), {piece}) : piece);
  }
  return EmitList(node, pieces);
}

constexpr OnnxRule kRules[] = {
    {"ConcatFromSequence", ImportConcat},   {"SequenceAt", ImportPick<false>},
    {"SequenceConstruct", ImportConstruct}, {"SequenceEmpty", ImportEmpty},
    {"SequenceErase", ImportPick<true>},    {"SequenceInsert", ImportInsert},
    {"SequenceLength", ImportLength},       {"SplitToSequence", ImportSplit},
};

}  // namespace

absl::Span<const OnnxRule> OnnxTensorListRules() { return kRules; }

}  // namespace inferry
