#ifndef INFERRY_ENGINE_IMPORT_ONNX_NORMALIZATION_H_
#define INFERRY_ENGINE_IMPORT_ONNX_NORMALIZATION_H_

#include <cstddef>

#include "engine/import/onnx/node.h"

namespace inferry {

// Layer norm subtracts the mean, and RMS norm does not.
enum class Centring { kOnMean, kNone };

struct LineNorm {
  Centring centring;
  int first_axis;         // A line spans the axes from this one on.
  float default_epsilon;  // For a node without the attribute.
  Operand scale;
};

struct NormalizedLines {
  Operand scaled;
  Operand mean;  // An error without centring.
  Operand inverse_deviation;
};

// Writes a norm, up to its bias, in the form that RecognizeNorms looks for.
absl::StatusOr<NormalizedLines> NormalizeLines(OnnxNode& node, const Operand& input,
                                               const LineNorm& norm);

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_ONNX_NORMALIZATION_H_
