#ifndef INFERRY_ENGINE_IMPORT_ONNX_ROTARY_H_
#define INFERRY_ENGINE_IMPORT_ONNX_ROTARY_H_

#include <cstddef>
#include <optional>

#include "engine/import/onnx/node.h"

namespace inferry {

// Rotary position embedding, which turns pairs among the first R elements of each head.
struct Rotation {
  // The input with the cosines. The next one has the sines.
  size_t tables_position;
  // [B,S] or [1,S], which pick rows of tables [N,R/2]. Without them the tables are [B,S,R/2].
  std::optional<Operand> positions;
  // Whether a pair is two neighbours, or else one element from each half.
  bool is_interleaved;
};

// Takes and returns [B,H,S,D].
Operand Rotate(OnnxNode& node, const Operand& split, const Rotation& rotation);

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_ONNX_ROTARY_H_
