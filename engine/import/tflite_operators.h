#ifndef INFERRY_ENGINE_IMPORT_TFLITE_OPERATORS_H_
#define INFERRY_ENGINE_IMPORT_TFLITE_OPERATORS_H_

#include <cstddef>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "engine/import/tflite_generated.h"
#include "engine/import/tflite_reader.h"

namespace inferry {

class TfliteNode;

// How one TFLite operator becomes nodes of the graph.
struct TfliteOperatorRule {
  absl::string_view name;
  size_t float_inputs;  // How many leading inputs are FP32 data; the rest are shapes or axes.
  absl::Status (*import)(TfliteNode& node);
};

// Null if the operator is not supported.
const TfliteOperatorRule* FindTfliteOperator(absl::string_view name);

absl::Status ImportTfliteOperator(const TfliteOperatorRule& rule, const tflite::Operator& op,
                                  TfliteReader& reader);

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_TFLITE_OPERATORS_H_
