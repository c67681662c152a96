#ifndef INFERRY_ENGINE_GRAPH_SIZE_ADVICE_H_
#define INFERRY_ENGINE_GRAPH_SIZE_ADVICE_H_

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/graph/graph.h"

namespace inferry {

// Graph::Resolve with better errors. A failure comes from deep inside the model, so this tries
// other sizes, to name the input axis at fault and a size that would work.
absl::StatusOr<Resolution> ResolveOrAdvise(const Graph& graph, absl::Span<const Shape> shapes);

}  // namespace inferry

#endif  // INFERRY_ENGINE_GRAPH_SIZE_ADVICE_H_
