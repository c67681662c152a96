#include <algorithm>
#include <cstdint>
#include <iostream>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "clients/cli/io/commands.h"
#include "clients/cli/io/json.h"
#include "clients/cli/local/local.h"
#include "engine/base/status_macros.h"
#include "engine/kernels/kernel.h"
#include "engine/memory/memory_plan.h"
#include "engine/session/model_file.h"

namespace inferry {
namespace {

struct Layer {
  const Node* node;
  int64_t parameters = 0;  // Constants that no earlier layer has counted.
  int64_t multiply_adds = 0;

  const char* where() const {
    constexpr const char* kPlaces[] = {"device", "host", "alias", "plan"};
    return kPlaces[static_cast<int>(node->placement())];
  }
};

struct Table {
  std::vector<Layer> layers;
  int64_t parameters = 0;
  int64_t multiply_adds = 0;
};

Table Tabulate(const Graph& graph, const MemoryPlan& plan) {
  Table table;
  std::set<ValueId> counted;
  for (const Node& node : graph.nodes) {
    Layer& layer = table.layers.emplace_back(Layer{&node});
    for (const ValueId id : node.inputs) {
      if (graph.values[id].is_constant && counted.insert(id).second)
        layer.parameters += ElementCount(plan.shapes[id]);
    }
    layer.multiply_adds = node.op->MultiplyAddsPerOutput(Select(plan.shapes, node.inputs)) *
                          ElementCount(plan.shapes[node.outputs[0]]);
    table.parameters += layer.parameters;
    table.multiply_adds += layer.multiply_adds;
  }
  return table;
}

// With no device to ask, assumes the texture size that OpenCL 1.2 guarantees.
MemoryLimits LimitsFor(const KernelOptions& options) {
  constexpr int64_t kLeastImageSide = 8192;
  const int64_t side = options.storage == StorageKind::kImage ? kLeastImageSide : 0;
  return {kMaxBufferBytes, options.needs_gpu_kernels() ? GpuTarget::kLanes : 1, side, side};
}

Json ImagesToJson(const ImagePlan& images) {
  Json blocks = Json::array();
  for (int i = 0; i < std::ssize(images.blocks); ++i) {
    const ImageBlock& block = images.blocks[i];
    blocks.push_back({{"width", block.width},
                      {"height", block.height},
                      {"bytes", block.bytes()},
                      {"tensors", std::ranges::count(images.places, i)}});
  }
  return {
      {"blocks", blocks}, {"unshared", images.unshared_bytes}, {"planned", images.planned_bytes}};
}

void PrintImages(const ImagePlan& images) {
  std::cout << absl::StrFormat("image_bytes for %d tensors: unshared %d, planned %d\n",
                               images.places.size(), images.unshared_bytes, images.planned_bytes);
  for (int i = 0; i < std::ssize(images.blocks); ++i) {
    const ImageBlock& block = images.blocks[i];
    std::cout << absl::StrFormat("  block %d: %d x %d pixels, %d bytes, %d tensors\n", i,
                                 block.width, block.height, block.bytes(),
                                 std::ranges::count(images.places, i));
  }
}

Json PortsToJson(const Model& model, const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const auto& [name, id, axis_names] : ports) {
    const Value& value = model.graph.values[id];
    Json& entry =
        list.emplace_back(Json{{"name", name},
                               {"datatype", std::string(NameOf(value.dtype))},
                               {"shape", StackedShape(model.signature, value.shape, kDynamic)}});
    if (value.type().is_quantized())
      entry["quantization"] = {{"scale", value.type().scale()},
                               {"zero_point", value.type().zero_point()}};
  }
  return list;
}

void PrintAsJson(const Model& model, const BatchShape& batch, const MemoryPlan& plan) {
  const Table table = Tabulate(model.graph, plan);
  Json steps = Json::array();
  for (const Layer& layer : table.layers) {
    const ValueId id = layer.node->outputs[0];
    const Value& output = model.graph.values[id];
    steps.push_back({{"operator", std::string(layer.node->op->name())},
                     {"output", output.name},
                     {"shape", plan.shapes[id]},
                     {"datatype", std::string(NameOf(output.dtype))},
                     {"parameters", layer.parameters},
                     {"multiply_adds", layer.multiply_adds},
                     {"runs_on", layer.where()}});
  }
  PrintJson({{"inputs", PortsToJson(model, model.graph.inputs)},
             {"outputs", PortsToJson(model, model.graph.outputs)},
             {"batched", model.signature.batched},
             {"planned_for", {{"items", batch.items}, {"shapes", batch.inputs}}},
             {"steps", steps},
             {"parameters", table.parameters},
             {"multiply_adds", table.multiply_adds},
             {"activation_bytes",
              {{"unshared", plan.arena.unshared_bytes},
               {"planned", plan.arena.planned_bytes},
               {"lower_bound", plan.arena.lower_bound_bytes}}},
             {"image_bytes", ImagesToJson(plan.images)}});
}

void PrintPorts(const Model& model, const char* kind, const std::vector<Port>& ports) {
  for (const auto& [name, id, axis_names] : ports) {
    const Value& value = model.graph.values[id];
    std::cout << absl::StrFormat("%-7s %s %s %s", kind, NameOf(value.dtype),
                                 ToString(StackedShape(model.signature, value.shape, kDynamic)),
                                 name);
    if (value.type().is_quantized())
      std::cout << absl::StrFormat("  (scale %g, zero point %d)", value.type().scale(),
                                   value.type().zero_point());
    std::cout << "\n";
  }
}

void PrintAsText(const Model& model, const BatchShape& batch, const MemoryPlan& plan) {
  PrintPorts(model, "input", model.graph.inputs);
  PrintPorts(model, "output", model.graph.outputs);
  std::cout << (model.signature.batched ? "The first axis is the batch.\n"
                                        : "A request is one item.\n");

  std::cout << absl::StrFormat("\n%4s  %-13s %-7s %-20s %-6s %11s %14s  %s\n", "step", "operator",
                               "runs on", "shape of an item", "type", "parameters", "multiply-adds",
                               "output");
  const Table table = Tabulate(model.graph, plan);
  int step = 0;
  for (const Layer& layer : table.layers) {
    const ValueId id = layer.node->outputs[0];
    const Value& output = model.graph.values[id];
    std::cout << absl::StrFormat("%4d  %-13s %-7s %-20s %-6s %11d %14d  %.60s\n", step++,
                                 layer.node->op->name(), layer.where(), ToString(plan.shapes[id]),
                                 NameOf(output.dtype), layer.parameters, layer.multiply_adds,
                                 output.name);
  }
  std::cout << absl::StrFormat("%-55s %11d %14d\n\nactivation_bytes for", "total for one item",
                               table.parameters, table.multiply_adds);
  for (const Shape& shape : batch.inputs)
    std::cout << " " << ToString(StackedShape(model.signature, shape, batch.items));
  std::cout << absl::StrFormat(": unshared %d, planned %d, lower_bound %d\n",
                               plan.arena.unshared_bytes, plan.arena.planned_bytes,
                               plan.arena.lower_bound_bytes);
  if (model.kernels.storage == StorageKind::kImage) PrintImages(plan.images);
}

}  // namespace

absl::Status Inspect(const InspectOptions& options, bool json) {
  ASSIGN_OR_RETURN(const Model model, LoadModelFile(options.model, {.kernels = options.kernels}));
  ASSIGN_OR_RETURN(const BatchShape batch, ChooseBatch(model, options.shapes));
  ASSIGN_OR_RETURN(const MemoryPlan plan,
                   PlanMemory(model.graph, model.signature, batch, LimitsFor(model.kernels)));
  (json ? PrintAsJson : PrintAsText)(model, batch, plan);
  return absl::OkStatus();
}

}  // namespace inferry
