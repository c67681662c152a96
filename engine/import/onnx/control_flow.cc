// If, Loop and Scan, which are inlined at load.

#include <algorithm>
#include <optional>
#include <vector>

#include "engine/import/onnx/rules.h"
#include "engine/ops/gather.h"
#include "engine/ops/reshape.h"

namespace inferry {
namespace {

absl::StatusOr<std::vector<ValueId>> RunBody(OnnxNode& node, const std::string& attribute,
                                             const std::vector<ValueId>& inputs, size_t outputs) {
  ASSIGN_OR_RETURN(const OnnxGraph* body, node.Subgraph(attribute));
  if (body->inputs.size() != inputs.size() || body->outputs.size() != outputs) {
    return InvalidArgument(attribute, " has ", body->inputs.size(), " inputs and ",
                           body->outputs.size(), " outputs; it needs ", inputs.size(), " and ",
                           outputs);
  }
  return Annotate(node.scope().Inline(*body, inputs), attribute);
}

// With a condition that is unknown at load, both branches run, and their results must be alike.
Operand EitherOf(OnnxNode& node, const Operand& condition, ValueId a, ValueId b) {
  if (node.scope().sequences.contains(a) || node.scope().sequences.contains(b))
    return absl::UnimplementedError(
        "its condition depends on the request, and its branches give sequences");
  if (!Compatible(node.shape(a), node.shape(b)) || node.type(a) != node.type(b)) {
    return absl::UnimplementedError(
        absl::StrCat("its condition depends on the request, and its branches give shapes ",
                     ToString(node.shape(a)), " and ", ToString(node.shape(b)),
                     "; export the model with that size fixed, or by tracing"));
  }
  Operand chosen = node.Choose(node.Add(Reshape({}), {condition}), a, b);
  if (node.rank(a) == 0) return chosen;
  return node.Requiring(node.Compare(kEqual, node.ShapeOf(a), node.ShapeOf(b)),
                        "the branches of an If must give the same shape", chosen);
}

absl::Status ImportIf(OnnxNode& node) {
  node.Ignore("then_branch");
  node.Ignore("else_branch");
  ASSIGN_OR_RETURN(const ValueId condition, node.Input(0));
  const std::optional<int64_t> known = KnownInteger(node.graph(), condition);
  const size_t count = node.output_count();
  ASSIGN_OR_RETURN(std::vector<ValueId> results,
                   RunBody(node, known == 0 ? "else_branch" : "then_branch", {}, count));
  if (!known) {
    ASSIGN_OR_RETURN(const std::vector<ValueId> others, RunBody(node, "else_branch", {}, count));
    for (size_t i = 0; i < count; ++i) {
      ASSIGN_OR_RETURN(results[i], EitherOf(node, condition, results[i], others[i]));
    }
  }
  return node.EmitAll(results);
}

absl::StatusOr<std::vector<ValueId>> Carried(OnnxNode& node, size_t first, size_t end) {
  std::vector<ValueId> values;
  for (size_t i = first; i < end; ++i) {
    ASSIGN_OR_RETURN(values.emplace_back(), node.TensorOrSequence(i));
  }
  if (node.output_count() >= values.size()) return values;
  return InvalidArgument("it carries ", values.size(), " values and has ", node.output_count(),
                         " outputs");
}

absl::Status ImportLoop(OnnxNode& node) {
  ASSIGN_OR_RETURN(const OnnxGraph* body, node.Subgraph("body"));
  const bool counts_in_a_list = !body->inputs.empty() && body->inputs[0].shape == Shape{1};
  ASSIGN_OR_RETURN(const ValueId most, node.HasInput(0) ? node.Input(0) : node.Integer(INT32_MAX));
  ASSIGN_OR_RETURN(ValueId condition,
                   node.HasInput(1) ? node.Input(1) : node.Scalar(1, DType::kBool));
  ASSIGN_OR_RETURN(std::vector<ValueId> carried, Carried(node, 2, node.input_count()));
  std::vector<std::vector<ValueId>> stacks(node.output_count() - carried.size());
  const std::optional<int64_t> trips = KnownInteger(node.graph(), most);
  for (int64_t trip = 0; !trips || trip < *trips; ++trip) {
    ASSIGN_OR_RETURN(
        const bool goes_on,
        MakesAnotherTrip(trip, trips ? KnownInteger(node.graph(), condition) : std::nullopt));
    if (!goes_on) break;
    std::vector<ValueId> inputs = {
        node.Constant(DType::kInt64, counts_in_a_list ? Shape{1} : Shape(),
                      {static_cast<double>(trip)}),
        condition};
    inputs.insert(inputs.end(), carried.begin(), carried.end());
    ASSIGN_OR_RETURN(const std::vector<ValueId> results,
                     RunBody(node, "body", inputs, 1 + node.output_count()));
    condition = results[0];
    std::copy_n(results.begin() + 1, carried.size(), carried.begin());
    for (size_t i = 0; i < stacks.size(); ++i) stacks[i].push_back(results[1 + carried.size() + i]);
  }
  for (const std::vector<ValueId>& stack : stacks) {
    ASSIGN_OR_RETURN(carried.emplace_back(), node.Stack(stack, 0));
  }
  return node.EmitAll(carried);
}

absl::Status ImportScan(OnnxNode& node) {
  if (node.opset() < 9)
    return absl::UnimplementedError("its form changed; export with opset 9 or later");
  const int64_t scanned = node.Int("num_scan_inputs", 0);
  const int64_t states = static_cast<int64_t>(node.input_count()) - scanned;
  if (scanned < 1 || states < 0) return InvalidArgument("num_scan_inputs is ", scanned);
  ASSIGN_OR_RETURN(std::vector<ValueId> carried, Carried(node, 0, states));
  std::vector<std::vector<ValueId>> stacks(node.output_count() - states);
  const Shape axes = node.Ints("scan_input_axes", Shape(scanned, 0));
  const Shape backwards = node.Ints("scan_input_directions", Shape(scanned, 0));
  const Shape output_axes = node.Ints("scan_output_axes", Shape(stacks.size(), 0));
  const Shape prepends = node.Ints("scan_output_directions", Shape(stacks.size(), 0));
  std::vector<ValueId> sources(scanned);
  for (int64_t i = 0; i < scanned; ++i) {
    ASSIGN_OR_RETURN(sources[i],
                     node.MoveAxis(node.Input(states + i), static_cast<int>(axes[i]), 0));
    if (const int64_t own = node.shape(sources[i])[0]; own < 1 || own != node.shape(sources[0])[0])
      return absl::UnimplementedError(
          "its inputs need one fixed length; export the model with one");
  }
  const int64_t trips = node.shape(sources[0])[0];
  RETURN_IF_ERROR(MakesAnotherTrip(trips - 1, 1).status());
  for (int64_t trip = 0; trip < trips; ++trip) {
    std::vector<ValueId> inputs = carried;
    for (int64_t i = 0; i < scanned; ++i) {
      const ValueId index = node.Integer(backwards[i] != 0 ? trips - 1 - trip : trip);
      ASSIGN_OR_RETURN(inputs.emplace_back(),
                       node.Add(Gather::AlongAxis(0, 0), {sources[i], index}));
    }
    ASSIGN_OR_RETURN(const std::vector<ValueId> results,
                     RunBody(node, "body", inputs, node.output_count()));
    std::copy_n(results.begin(), states, carried.begin());
    for (size_t i = 0; i < stacks.size(); ++i) stacks[i].push_back(results[states + i]);
  }
  for (size_t i = 0; i < stacks.size(); ++i) {
    if (prepends[i] != 0) std::ranges::reverse(stacks[i]);
    ASSIGN_OR_RETURN(carried.emplace_back(), node.Stack(stacks[i], output_axes[i]));
  }
  return node.EmitAll(carried);
}

constexpr OnnxRule kRules[] = {{"If", ImportIf}, {"Loop", ImportLoop}, {"Scan", ImportScan}};

}  // namespace

absl::Span<const OnnxRule> OnnxControlFlowRules() { return kRules; }

}  // namespace inferry
