#ifndef INFERRY_ENGINE_IMPORT_IMPORT_H_
#define INFERRY_ENGINE_IMPORT_IMPORT_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/graph/graph.h"

namespace inferry {

// Translates a model file, which is not trusted. The graph holds copies of the weights, so `file`
// may go afterwards. All unsupported operators are named in one UNIMPLEMENTED error.
//
// Inputs with an open first axis get `rows` there. FAILED_PRECONDITION means that the model
// computes with the size of an axis that is open.
absl::StatusOr<Graph> ImportModel(absl::Span<const std::byte> file, int64_t rows = kOpen);

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_IMPORT_H_
