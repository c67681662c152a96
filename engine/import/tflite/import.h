#ifndef INFERRY_ENGINE_IMPORT_TFLITE_IMPORT_H_
#define INFERRY_ENGINE_IMPORT_TFLITE_IMPORT_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/graph/graph.h"

namespace inferry {

// Translates the served subgraph of a file that has TFLite's identifier.
absl::StatusOr<Graph> ImportTflite(absl::Span<const std::byte> file);

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_TFLITE_IMPORT_H_
