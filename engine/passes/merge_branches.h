#ifndef INFERRY_ENGINE_PASSES_MERGE_BRANCHES_H_
#define INFERRY_ENGINE_PASSES_MERGE_BRANCHES_H_

#include <optional>

#include "engine/graph/graph.h"
#include "engine/passes/links.h"

namespace inferry {

// Structural reparameterization: one Conv for a node that adds two linear branches of one image, as
// the blocks of RepVGG and MobileOne do. One branch is a Conv. The other is a per-channel scale and
// offset, or a Conv whose taps and input channels are among the first one's.
std::optional<Node> MergeBranches(Graph& graph, const Links& links, const Node& sum);

}  // namespace inferry

#endif  // INFERRY_ENGINE_PASSES_MERGE_BRANCHES_H_
