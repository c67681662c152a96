#include <map>
#include <memory>
#include <optional>

#include "engine/ops/pool.h"
#include "engine/passes/passes.h"

namespace inferry {
namespace {

// The radius of a MaxPool's window, if it is centred on every pixel.
std::optional<int64_t> RadiusOf(const Graph& graph, const Node& node) {
  const auto* pool = node.As<Pool>();
  if (pool == nullptr || node.bind || pool->kind != Pool::Kind::kMax || pool->clamp != Clamp() ||
      graph.values[node.inputs[0]].type() != graph.values[node.outputs[0]].type())
    return std::nullopt;
  const Window& window = pool->window;
  const int64_t radius = window.x.size / 2;
  const WindowAxis centred = {2 * radius + 1, 1, 1, radius, radius};
  const bool is_centred =
      window.Fitted(window.y, 1) == centred && window.Fitted(window.x, 1) == centred;
  return is_centred ? std::optional(radius) : std::nullopt;
}

}  // namespace

void CascadePools(Graph& graph) {
  // For each image, its pooled forms by radius.
  std::map<ValueId, std::map<int64_t, ValueId>> pooled;
  for (Node& node : graph.nodes) {
    const std::optional<int64_t> radius = RadiusOf(graph, node);
    if (!radius) continue;
    std::map<int64_t, ValueId>& forms = pooled[node.inputs[0]];
    if (auto smaller = forms.lower_bound(*radius); smaller != forms.begin()) {
      --smaller;
      const WindowAxis rest = {2 * (*radius - smaller->first) + 1};
      node.op =
          std::make_shared<Pool>(Pool::Kind::kMax, Window{rest, rest, Padding::kSame}, Clamp());
      node.inputs[0] = smaller->second;
    }
    forms[*radius] = node.outputs[0];
  }
}

}  // namespace inferry
