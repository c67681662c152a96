#include "engine/kernels/kernel_set.h"

#include <algorithm>

#include "engine/base/status_macros.h"
#include "engine/kernels/backend.h"
#include "engine/kernels/family.h"

namespace inferry {
namespace {

// The tuning's choice for a node, or the first other that needs no dropped variant.
absl::StatusOr<int> ChooseCandidate(const ProgramBuilder& program, size_t max_buffer_bytes,
                                    const Graph& graph, size_t node, const Tuning& tuning) {
  int choice = node < tuning.choices.size() ? tuning.choices[node] : 0;
  if (tuning.is_plain) choice = ProgramBuilder::kLastCandidate;
  if (tuning.dropped.empty()) return choice;
  for (int next = 0;; choice = next++) {
    ProgramBuilder trial(program.target(), max_buffer_bytes, program.gpu());
    trial.StartNode(choice);
    RETURN_IF_ERROR(Backend::For(trial).CreateKernel(trial, graph, graph.nodes[node]).status());
    if (std::ranges::none_of(trial.variants(), [&](const Variant& variant) {
          return tuning.dropped.contains(variant.Key());
        }))
      return choice;
    if (tuning.is_plain || next >= trial.candidates())
      return absl::FailedPreconditionError("no variant of its kernel is left");
  }
}

}  // namespace

absl::StatusOr<KernelSet> KernelSet::Create(const Device& device, const Graph& graph,
                                            const KernelOptions& options, const Tuning& tuning) {
  const size_t nodes = graph.nodes.size();
  KernelSet set = {ProgramBuilder(CpuTarget(device.info()), device.max_buffer_bytes(),
                                  ChooseGpuTarget(device.info(), options, tuning)),
                   std::vector<std::unique_ptr<Kernel>>(nodes), std::vector<int>(nodes),
                   std::vector<std::set<int>>(nodes)};
  const Backend backend = Backend::For(set.program);
  const auto add = [&](size_t index) -> absl::Status {
    const Node& node = graph.nodes[index];
    ASSIGN_OR_RETURN(const int candidate,
                     ChooseCandidate(set.program, device.max_buffer_bytes(), graph, index, tuning));
    set.program.StartNode(candidate);
    ASSIGN_OR_RETURN(set.kernels[index], backend.CreateKernel(set.program, graph, node));
    set.candidates[index] = set.program.candidates();
    set.variants[index] = set.program.node_variants();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId id = node.inputs[i];
      if (!graph.values[id].is_constant || set.kernels[index]->HasPacked(i) ||
          set.constants.contains(id))
        continue;
      ASSIGN_OR_RETURN(set.constants[id], set.program.constants().Add(*graph.values[id].data));
    }
    return absl::OkStatus();
  };
  for (size_t index = 0; index < nodes; ++index) {
    if (graph.nodes[index].placement() != Placement::kDevice) continue;
    RETURN_IF_ERROR(Annotate(add(index), graph.Describe(graph.nodes[index])));
  }
  return set;
}

}  // namespace inferry
