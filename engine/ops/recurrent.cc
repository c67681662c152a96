#include "engine/ops/recurrent.h"

#include <algorithm>

#include "engine/base/status_macros.h"

namespace inferry {
namespace {

// One row in one direction.
struct RowPass {
  const Recurrent& op;
  const float* weights;
  const float* extras;
  std::vector<float> state;
  std::vector<float> cell;

  float Weighted(const std::vector<float>& values, int64_t gate, int64_t unit) const {
    const int64_t units = std::ssize(state);
    double sum = 0;
    for (int64_t k = 0; k < units; ++k)
      sum += static_cast<double>(values[k]) * weights[(k * op.gates() + gate) * units + unit];
    return static_cast<float>(sum);
  }
  float Gate(float sum) const { return kLogistic.real(op.limit(sum), 0, 0); }
  float Squash(float sum) const { return op.squash->real(op.limit(sum), 0, 0); }

  void Advance(const float* gates) {
    const int64_t units = std::ssize(state);
    const std::vector<float> last = state;
    const auto sum = [&](int64_t gate, int64_t unit) {
      return gates[gate * units + unit] + Weighted(last, gate, unit);
    };
    std::vector<float> reset = last;
    for (int64_t j = 0; op.cell == Recurrent::Cell::kGru && j < units; ++j)
      reset[j] *= Gate(sum(1, j));

    for (int64_t j = 0; j < units; ++j) {
      if (op.cell == Recurrent::Cell::kPlain) {
        state[j] = Squash(sum(0, j));
      } else if (op.cell == Recurrent::Cell::kLstm) {
        cell[j] = Gate(sum(2, j) + extras[2 * units + j] * cell[j]) * cell[j] +
                  Gate(sum(0, j) + extras[j] * cell[j]) * Squash(sum(3, j));
        if (op.cell_limit) cell[j] = Clamp{-*op.cell_limit, *op.cell_limit}(cell[j]);
        state[j] = Gate(sum(1, j) + extras[units + j] * cell[j]) * op.squash->real(cell[j], 0, 0);
      } else {
        const float carried = (Weighted(reset, 2, j) + extras[j]) *
                              (op.cell == Recurrent::Cell::kGru ? 1 : Gate(sum(1, j)));
        const float update = Gate(sum(0, j));
        state[j] = (1 - update) * Squash(gates[2 * units + j] + carried) + update * last[j];
      }
    }
  }
};

}  // namespace

absl::string_view Recurrent::name() const {
  return cell == Cell::kLstm ? "Lstm" : cell == Cell::kPlain ? "Rnn" : "Gru";
}

absl::StatusOr<std::vector<Shape>> Recurrent::InferShapes(absl::Span<const Shape> inputs) const {
  const Shape& given = inputs[kGates];
  const int64_t units = inputs[kWeights].size() == 3 ? inputs[kWeights][1] : 0;
  const int64_t rows = given.size() == 3 ? given[1] : 0;
  const Shape state = {directions(), rows, units};
  const std::vector<Shape> wanted = {{kDynamic, kDynamic, directions() * gates() * units},
                                     {directions(), units, gates() * units},
                                     {directions(), 3 * units},
                                     state,
                                     state,
                                     {rows}};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_shared =
        (i == kFirstState || i == kFirstCell) && Compatible(inputs[i], {directions(), 1, units});
    if (units < 1 || (!is_shared && !Compatible(inputs[i], wanted[i]))) {
      return InvalidArgument("shape ", ToString(inputs[i]), " does not fit the layer, which needs ",
                             ToString(wanted[i]));
    }
  }
  return std::vector<Shape>{{given[0], directions(), rows, units}, state, state};
}

AxisMapping Recurrent::Trace(const AxisQuery& query) const {
  const bool has_steps = query.output_index == 0;
  if (query.input == kWeights || query.input == kExtras) return {};
  if (query.input == kGates && query.axis == 0 && has_steps) return {AxisRelation::kSameSize, 0};
  const int rows = has_steps ? 2 : 1;
  if (query.axis != (query.input == kLengths ? 0 : 1) ||
      (query.size() == 1 && query.output[rows] != 1))
    return {};
  return {AxisRelation::kIndependent, rows};
}

void Recurrent::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  const int64_t steps = outputs[0].shape()[0];
  const int64_t rows = outputs[0].shape()[2];
  const int64_t units = outputs[0].shape()[3];
  const auto at = [&](Input input, int64_t offset) {
    return &inputs[input].values<float>()[offset];
  };
  for (Tensor& output : outputs) std::ranges::fill(output.mutable_values<float>(), 0);
  for (int64_t line = 0; line < directions() * rows; ++line) {
    const int64_t way = line / rows;
    const int64_t row = line % rows;
    const auto first = [&](Input input) {
      const float* start = at(input, (inputs[input].shape()[1] == 1 ? way : line) * units);
      return std::vector<float>(start, start + units);
    };
    const auto length =
        static_cast<int64_t>(inputs.size() > kLengths ? std::clamp<float>(*at(kLengths, row), 0,
                                                                          static_cast<float>(steps))
                                                      : static_cast<float>(steps));
    if (length == 0) continue;
    RowPass pass = {*this, at(kWeights, way * units * gates() * units),
                    at(kExtras, way * 3 * units), first(kFirstState), first(kFirstCell)};
    for (int64_t i = 0; i < length; ++i) {
      const int64_t step = way == 1 || direction == Direction::kBackward ? length - 1 - i : i;
      pass.Advance(at(kGates, ((step * rows + row) * directions() + way) * gates() * units));
      std::ranges::copy(
          pass.state,
          &outputs[0].mutable_values<float>()[(step * directions() * rows + line) * units]);
    }
    std::ranges::copy(pass.state, &outputs[1].mutable_values<float>()[line * units]);
    if (cell == Cell::kLstm)
      std::ranges::copy(pass.cell, &outputs[2].mutable_values<float>()[line * units]);
  }
}

}  // namespace inferry
