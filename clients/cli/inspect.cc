#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "clients/cli/commands.h"
#include "clients/cli/json.h"
#include "clients/cli/local.h"
#include "engine/core/status_macros.h"
#include "engine/memory/memory_plan.h"

namespace inferry {
namespace {

const char* Where(const Node& node) {
  const Placement placement = node.op->placement();
  return placement == Placement::kDevice ? "device"
         : placement == Placement::kHost ? "host"
                                         : "alias";
}

Json SpecsToJson(const Signature& signature, const std::vector<TensorSpec>& specs) {
  Json list = Json::array();
  for (const TensorSpec& spec : specs) {
    list.push_back({{"name", spec.name},
                    {"datatype", std::string(NameOf(spec.dtype))},
                    {"shape", StackedShape(signature, spec.shape, kOpen)}});
  }
  return list;
}

void PrintAsJson(const Model& model, const BatchShape& batch, const MemoryPlan& plan) {
  Json steps = Json::array();
  for (const Node& node : model.graph.nodes) {
    const ValueId output = node.outputs[0];
    steps.push_back({{"operator", std::string(node.op->name())},
                     {"output", model.graph.values[output].name},
                     {"shape", plan.shapes[output]},
                     {"runs_on", Where(node)}});
  }
  PrintJson({{"inputs", SpecsToJson(model.signature, model.signature.inputs)},
             {"outputs", SpecsToJson(model.signature, model.signature.outputs)},
             {"batched", model.signature.batched},
             {"planned_for", {{"items", batch.items}, {"shapes", batch.inputs}}},
             {"steps", steps},
             {"activation_bytes",
              {{"unshared", plan.arena.unshared_bytes},
               {"planned", plan.arena.planned_bytes},
               {"lower_bound", plan.arena.lower_bound_bytes}}}});
}

void PrintAsText(const Model& model, const BatchShape& batch, const MemoryPlan& plan) {
  const Signature& signature = model.signature;
  const auto print_specs = [&](const char* kind, const std::vector<TensorSpec>& specs) {
    for (const TensorSpec& spec : specs) {
      std::cout << absl::StrFormat("%-7s %s %s %s\n", kind, NameOf(spec.dtype),
                                   ToString(StackedShape(signature, spec.shape, kOpen)), spec.name);
    }
  };
  print_specs("input", signature.inputs);
  print_specs("output", signature.outputs);
  std::cout << (signature.batched ? "The first axis is the batch.\n" : "A request is one item.\n");

  std::cout << absl::StrFormat("\n%4s  %-12s %-7s %-20s %s\n", "step", "operator", "runs on",
                               "shape of an item", "output");
  int step = 0;
  for (const Node& node : model.graph.nodes) {
    const ValueId output = node.outputs[0];
    std::cout << absl::StrFormat("%4d  %-12s %-7s %-20s %s\n", step++, node.op->name(), Where(node),
                                 ToString(plan.shapes[output]), model.graph.values[output].name);
  }
  std::cout << "\nactivation_bytes for";
  for (const Shape& shape : batch.inputs)
    std::cout << " " << ToString(StackedShape(signature, shape, batch.items));
  std::cout << absl::StrFormat(": unshared %d, planned %d, lower_bound %d\n",
                               plan.arena.unshared_bytes, plan.arena.planned_bytes,
                               plan.arena.lower_bound_bytes);
}

}  // namespace

absl::Status Inspect(const InspectOptions& options, bool json) {
  ASSIGN_OR_RETURN(const Model model, LoadModelFile(options.model));
  ASSIGN_OR_RETURN(const BatchShape batch, ChooseBatch(model, options.shapes));
  ASSIGN_OR_RETURN(const MemoryPlan plan, PlanMemory(model.graph, model.signature, batch));
  (json ? PrintAsJson : PrintAsText)(model, batch, plan);
  return absl::OkStatus();
}

}  // namespace inferry
