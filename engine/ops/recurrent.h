#ifndef INFERRY_ENGINE_OPS_RECURRENT_H_
#define INFERRY_ENGINE_OPS_RECURRENT_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/graph/operator.h"
#include "engine/ops/scalar_function.h"

namespace inferry {

// The serial half of a recurrent layer, over T steps of B rows in D directions, with H units and G
// gates. A Dense has applied the input's weights and the biases already.
//
// Outputs: every step's state [T,D,B,H], the last state [D,B,H], and an LSTM's last cell [D,B,H],
// which is zeros for the others. Past a row's length the states are zeros.
struct Recurrent final : Operator {
  // Kernels depend on these enums' values.
  enum class Cell {
    kPlain,
    kGru,            // Gates: update, reset, candidate. The state is reset before its weights.
    kGruResetAfter,  // The reset follows the weights, as in PyTorch.
    kLstm,           // Gates: input, output, forget, candidate.
  };
  enum class Direction { kForward, kBackward, kBoth };
  enum Input {
    kGates,       // [T,B,D*G*H]
    kWeights,     // [D,H,G*H]
    kExtras,      // [D,3*H]: an LSTM's peepholes, or a GRU's recurrent candidate bias first.
    kFirstState,  // [D,B or 1,H], like the next.
    kFirstCell,
    kLengths,  // [B], and optional.
  };

  // `squash` is the candidate's activation. `limit` clamps the inputs of the gates' activations.
  Recurrent(Cell cell, Direction direction, const ScalarFunction& squash, Clamp limit)
      : cell(cell), direction(direction), squash(&squash), limit(limit) {}

  absl::string_view name() const override;
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;
  AxisMapping Trace(const AxisQuery& query) const override;
  int64_t MultiplyAddsPerOutput(absl::Span<const Shape> inputs) const override {
    return inputs[kWeights][2];
  }

  int64_t gates() const { return cell == Cell::kLstm ? 4 : cell == Cell::kPlain ? 1 : 3; }
  int64_t directions() const { return direction == Direction::kBoth ? 2 : 1; }

  Cell cell;
  Direction direction;
  const ScalarFunction* squash;
  Clamp limit;
  std::optional<float> cell_limit;  // The largest magnitude of an LSTM's cell.
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_RECURRENT_H_
