#ifndef INFERRY_ENGINE_PASSES_PASSES_H_
#define INFERRY_ENGINE_PASSES_PASSES_H_

#include <string>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "engine/graph/graph.h"

namespace inferry {

// Each pass leaves the graph's outputs as they were, up to rounding, unless it says otherwise.

// Makes the named tensors the outputs. Any tensor that the file's operators read or write will do.
absl::Status SelectOutputs(Graph& graph, absl::Span<const std::string> names);

// Drops the nodes that no output needs, and the data of constants that nothing reads.
void RemoveDeadNodes(Graph& graph);

// Replaces nodes whose inputs are all constant by their results.
void FoldConstants(Graph& graph);

// Decides whether the first axis of the inputs and outputs is a batch, that is, whether n rows
// give what each row gives alone. If so, fixes that axis at 1 and returns true.
bool ClaimBatchAxis(Graph& graph);

// Whether, with these shapes, every tensor that depends on the inputs has one row for each of
// theirs.
bool KeepsRowsApart(const Graph& graph, const std::vector<Shape>& shapes, int64_t rows);

// Moves additions and one-argument functions into the Conv or Dense that feeds them.
void FuseEpilogues(Graph& graph);

// Gives every output memory of its own, by copying those that are an input, a constant or another
// output under a new shape.
absl::Status SeparateOutputs(Graph& graph);

}  // namespace inferry

#endif  // INFERRY_ENGINE_PASSES_PASSES_H_
