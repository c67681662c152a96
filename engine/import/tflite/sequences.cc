// Loops and recurrent layers.

#include <cmath>
#include <memory>
#include <vector>

#include "engine/import/inlining.h"
#include "engine/import/tflite/rules.h"
#include "engine/ops/conv.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/recurrent.h"
#include "engine/ops/reshape.h"

namespace inferry {
namespace {

absl::Status ImportWhile(TfliteNode& node) {
  ASSIGN_OR_RETURN(const tflite::WhileOptions* options,
                   Required(node.op().options_as_WhileOptions()));
  ASSIGN_OR_RETURN(std::vector<ValueId> carried, node.Inputs(node.input_count()));
  for (int64_t trip = 0;; ++trip) {
    ASSIGN_OR_RETURN(const std::vector<ValueId> answers,
                     Inline(node.reader(), options->condition(), carried));
    if (answers.size() != 1)
      return InvalidArgument("its condition has ", answers.size(), " outputs");
    ASSIGN_OR_RETURN(const bool goes_on,
                     MakesAnotherTrip(trip, KnownInteger(node.graph(), answers[0])));
    if (!goes_on) break;
    ASSIGN_OR_RETURN(carried, Inline(node.reader(), options->body(), carried));
  }
  for (size_t i = 0; i < carried.size(); ++i)
    RETURN_IF_ERROR(node.Emit(Unsqueeze({}), {carried[i]}, i));
  return absl::OkStatus();
}

// The inputs come in fours, for the input, forget, candidate and output gates. The state starts at
// zero in each request.
absl::Status ImportLstm(TfliteNode& node) {
  enum Input {
    kWeights = 1,
    kStateWeights = 5,
    kPeepholes = 9,
    kBiases = 12,
    kProjection = 16,
    kNorms = 20
  };
  ASSIGN_OR_RETURN(const tflite::LstmOptions* options,
                   Required(node.op().options_as_LstmOptions()));
  ASSIGN_OR_RETURN(const ValueId input, node.Input(0));
  if (options->activation() != tflite::Activation::TANH || options->has_diagonal_weights() ||
      !node.HasInput(kWeights) || node.HasInput(kPeepholes + 1) || node.HasInput(kProjection) ||
      node.HasInput(kNorms + 1) || node.type(input).dtype != DType::kFloat32 ||
      node.rank(input) != 3) {
    return absl::UnimplementedError(
        "only Keras's form runs: FP32 activations and tanh, with no peepholes, projection, layer "
        "norm or coupled gates");
  }
  const auto joined = [&](int first) {
    Operands gates;
    for (const int gate : {0, 3, 1, 2}) gates.push_back(node.Convert(node.Input(first + gate), {}));
    return node.Add(Concat(0), gates);
  };
  ASSIGN_OR_RETURN(const ValueId state_weights, joined(kStateWeights));
  RETURN_IF_ERROR(CheckShape(node.shape(state_weights)));
  if (node.rank(state_weights) != 2 || !node.is_constant(state_weights))
    return InvalidArgument("the state's weights must be constant matrices");
  const int64_t units = node.shape(state_weights)[1];
  const int time_axis = options->is_time_major() ? 0 : 1;
  const auto op = std::make_shared<Recurrent>(Recurrent::Cell::kLstm,
                                              Recurrent::Direction::kForward, kTanh, Clamp());
  if (options->cell_clip() > 0 && std::isfinite(options->cell_clip()))
    op->cell_limit = options->cell_clip();
  const ValueId zeros = node.Zeros({1, 1, units});
  ASSIGN_OR_RETURN(const ValueId gates,
                   node.Add(Dense(true, {}), {node.MoveAxis(input, time_axis, 0), joined(kWeights),
                                              joined(kBiases)}));
  ASSIGN_OR_RETURN(const ValueId weights,
                   node.Add(Unsqueeze(1), {node.MoveAxis(state_weights, 0, 1)}));
  ASSIGN_OR_RETURN(
      const std::vector<ValueId> outputs,
      node.Append({op, {gates, weights, node.Zeros({1, 3 * units}), zeros, zeros}}, {}));
  return node.EmitSame(node.MoveAxis(node.Add(Squeeze(0b10), {outputs[0]}), 0, time_axis));
}

constexpr TfliteRule kRules[] = {{"UNIDIRECTIONAL_SEQUENCE_LSTM", ImportLstm},
                                 {"WHILE", ImportWhile}};

}  // namespace

absl::Span<const TfliteRule> TfliteSequenceRules() { return kRules; }

}  // namespace inferry
