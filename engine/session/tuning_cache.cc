#include "engine/session/tuning_cache.h"

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace inferry {
namespace {

constexpr char kName[] = "tuning";
constexpr int kMostCachePercent = 1000;

std::string Key(const Device& device, const Graph& graph) {
  std::string key = absl::StrCat(INFERRY_VERSION, " ", device.info().compute_units);
  for (const Node& node : graph.nodes) {
    absl::StrAppend(&key, "\n", node.op->name());
    for (const auto* ids : {&node.inputs, &node.outputs}) {
      for (const ValueId id : *ids)
        absl::StrAppend(&key, " ", id, NameOf(graph.values[id].dtype),
                        ToString(graph.values[id].shape));
    }
  }
  return key;
}

}  // namespace

Tuning LoadTuning(Device& device, const Graph& graph) {
  const std::optional<std::string> text = device.programs().Load(kName, Key(device, graph));
  if (!text) return {};
  std::vector<int> numbers;
  for (const absl::string_view word : absl::StrSplit(*text, ' ', absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(word, &numbers.emplace_back())) return {};
  }
  if (numbers.empty() || numbers[0] > kMostCachePercent) return {};
  return {{numbers.begin() + 1, numbers.end()}, numbers[0]};
}

absl::Status SaveTuning(Device& device, const Graph& graph, const Tuning& tuning) {
  return device.programs().Save(
      kName, Key(device, graph),
      absl::StrCat(tuning.cache_percent, " ", absl::StrJoin(tuning.choices, " ")));
}

}  // namespace inferry
