#include <algorithm>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "clients/cli/io/json.h"
#include "clients/cli/io/table.h"
#include "clients/cli/local/local.h"
#include "clients/cli/local/verify/checks.h"
#include "clients/cli/local/verify/comparison.h"
#include "clients/cli/local/verify/dump.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "engine/session/session.h"
#include "engine/simulation/simulation.h"
#include "engine/tuning/checked_session.h"

namespace inferry {
namespace {

// Output shapes may be known only after a run, so the files are read after the first item.
absl::StatusOr<std::vector<Item>> ReadExpected(const Item& outputs, const VerifyOptions& options) {
  std::vector<TensorSpec> specs;
  specs.reserve(outputs.size());
  for (const auto& [name, tensor] : outputs)
    specs.push_back({name, tensor.dtype(), tensor.shape()});
  return ReadExpectedItems(options.expected, specs);
}

// Prints `report`, or else `text`, and then the comparisons.
absl::Status Judge(absl::Span<const Item> actual, absl::Span<const Item> expected,
                   const VerifyOptions& options, Json report, const std::string& text, bool json) {
  const bool is_fp32 = !options.simulated && options.local.kernels.precision == Precision::kFp32;
  const double usual = is_fp32 ? 1e-4 : 1e-2;
  const Tolerance tolerance = {options.rtol.value_or(usual), options.atol.value_or(usual)};
  // Integers must match exactly by default: a neighbouring class number is not nearly right.
  const Tolerance for_integers = {options.rtol.value_or(0), options.atol.value_or(0)};
  ASSIGN_OR_RETURN(const std::vector<Comparison> comparisons,
                   CompareItems(actual, expected, {tolerance, for_integers}));
  const auto failure =
      std::ranges::find_if(comparisons, [](const Comparison& each) { return each.mismatches > 0; });
  report.update({{"items", actual.size()},
                 {"rtol", tolerance.relative},
                 {"atol", tolerance.absolute},
                 {"ok", failure == comparisons.end()}});
  if (!json) std::cout << text;
  for (const Comparison& comparison : comparisons) {
    report["outputs"].push_back(comparison.ToJson());
    if (!json) std::cout << comparison.ToString() << "\n";
  }
  if (json) PrintJson(report);
  if (failure == comparisons.end()) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("output ", Quoted(failure->output), " is not within the tolerance"));
}

Item Named(absl::Span<const Tensor> outputs, const Signature& signature) {
  Item item;
  item.reserve(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i)
    item.push_back({signature.outputs[i].name, outputs[i]});
  return item;
}

std::string Short(double number) { return absl::StrFormat("%.4g", number); }

// The importer adds most transpositions, and they change no values.
bool OnlyMoves(const Simulation::Layer& layer) { return layer.op == "Transpose"; }

std::string LayerTable(const Simulation& simulation) {
  Table table("lrrrrrrll", {"operator", "error", "min", "max", "overflows", "max |weight|",
                            "weight overflows", "layer", "output"});
  for (const Simulation::Layer& layer : simulation.layers()) {
    if (OnlyMoves(layer)) continue;
    const bool has_weights = layer.largest_weight > 0;
    table.Add({layer.op, Short(layer.error), Short(layer.lowest), Short(layer.highest),
               absl::StrCat(layer.overflows), has_weights ? Short(layer.largest_weight) : "",
               has_weights ? absl::StrCat(layer.weight_overflows) : "", layer.name, layer.output});
  }
  return table.ToString();
}

Json LayerList(const Simulation& simulation) {
  Json list = Json::array();
  for (const Simulation::Layer& layer : simulation.layers()) {
    if (OnlyMoves(layer)) continue;
    list.push_back({{"operator", layer.op},
                    {"layer", layer.name},
                    {"output", layer.output},
                    {"error", layer.error},
                    {"min", layer.lowest},
                    {"max", layer.highest},
                    {"overflows", layer.overflows},
                    {"largest_weight", layer.largest_weight},
                    {"weight_overflows", layer.weight_overflows}});
  }
  return list;
}

// Describes the first layer that overflows. Empty if there is none.
std::string FirstOverflow(const Simulation& simulation) {
  const NumberFormat& format = simulation.format();
  for (const Simulation::Layer& layer : simulation.layers()) {
    if (layer.overflows + layer.weight_overflows == 0) continue;
    return absl::StrFormat(
        "the first layer that overflows is %s%s with the output %s, in %d of its weights and %d of "
        "its results; %s "
        "holds %.7g to %.7g",
        layer.op, layer.name.empty() ? "" : " " + Quoted(layer.name), Quoted(layer.output),
        layer.weight_overflows, layer.overflows, format.name(), format.lowest(), format.highest());
  }
  return "";
}

}  // namespace

absl::Status CheckOutputs(const Model& model, absl::Span<const Item> inputs,
                          const VerifyOptions& options, bool json) {
  ASSIGN_OR_RETURN(const auto device, OpenLocalDevice(options.local));
  ASSIGN_OR_RETURN(const auto session, CreateCheckedSession(*device, model));
  PrintWarnings(session->warnings());
  std::vector<Item> actual;
  std::vector<Item> expected;
  for (const Item& item : inputs) {
    ASSIGN_OR_RETURN(const Session::Result result, session->Run(item));
    actual.push_back(result.outputs);
    if (actual.size() > 1) continue;
    RETURN_IF_ERROR(Dump(options.dump_directory, "output", result.outputs));
    ASSIGN_OR_RETURN(expected, ReadExpected(result.outputs, options));
  }
  const std::string& name = device->info().name;
  return Judge(actual, expected, options, {{"device", name}},
               absl::StrCat("device ", name, ", items ", inputs.size(), "\n"), json);
}

absl::Status CheckFormat(const Model& model, const NumberFormat& format,
                         absl::Span<const Item> inputs, const VerifyOptions& options, bool json) {
  ASSIGN_OR_RETURN(Simulation simulation, Simulation::Create(model.graph, format));
  std::vector<Item> actual;
  std::vector<Item> expected;
  for (const Item& item : inputs) {
    std::vector<Tensor> tensors;
    tensors.reserve(item.size());
    for (const NamedTensor& input : item) tensors.push_back(input.tensor);
    ASSIGN_OR_RETURN(const Simulation::Result result, simulation.Run(tensors));
    actual.push_back(Named(result.outputs, model.signature));
    if (options.expected.empty()) expected.push_back(Named(result.exact_outputs, model.signature));
    if (actual.size() > 1) continue;
    RETURN_IF_ERROR(Dump(options.dump_directory, "tensor", result.layers));
    if (options.expected.empty()) continue;
    ASSIGN_OR_RETURN(expected, ReadExpected(actual[0], options));
  }
  absl::Status verdict = Judge(actual, expected, options,
                               {{"precision", format.name()}, {"layers", LayerList(simulation)}},
                               LayerTable(simulation), json);
  const std::string overflow = FirstOverflow(simulation);
  if (overflow.empty()) return verdict;
  if (verdict.ok()) PrintWarnings({overflow});
  if (!absl::IsDataLoss(verdict)) return verdict;
  return absl::DataLossError(absl::StrCat(verdict.message(), "; ", overflow));
}

}  // namespace inferry
