#include "server/model/ensemble_graph.h"

#include <algorithm>
#include <set>

#include "engine/base/status_macros.h"
#include "engine/base/text.h"

namespace inferry {
namespace {

using Step = EnsembleGraph::Step;

// Each tensor must be written once and read at least once.
absl::Status CheckTensors(const inference::ModelConfig& config, const std::vector<Step>& steps) {
  std::multiset<std::string> written;
  std::set<std::string> read;
  for (const Step& step : steps) {
    for (const auto& [port, tensor] : step.outputs) written.insert(tensor);
  }
  for (const inference::ModelOutput& output : config.output()) {
    if (!written.contains(output.name()))
      return InvalidArgument("no step writes the output ", Quoted(output.name()));
    if (!read.insert(output.name()).second)
      return InvalidArgument("the config has the output ", Quoted(output.name()), " twice");
  }
  for (const inference::ModelInput& input : config.input()) written.insert(input.name());
  for (const Step& step : steps) {
    for (const auto& [port, tensor] : step.inputs) {
      if (!written.contains(tensor))
        return InvalidArgument("the tensor ", Quoted(tensor),
                               " is no input, and no step writes it");
      read.insert(tensor);
    }
  }
  for (const std::string& tensor : written) {
    if (written.count(tensor) > 1)
      return InvalidArgument("the tensor ", Quoted(tensor), " is written twice");
    if (!read.contains(tensor))
      return InvalidArgument("the tensor ", Quoted(tensor), " is no output, and no step reads it");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Step>> Sorted(const inference::ModelConfig& config,
                                         std::vector<Step> steps) {
  std::set<std::string> known;
  for (const inference::ModelInput& input : config.input()) known.insert(input.name());
  const auto can_run = [&](const Step& step) {
    return std::ranges::all_of(step.inputs,
                               [&](const auto& input) { return known.contains(input.second); });
  };
  for (auto next = steps.begin(); next != steps.end(); ++next) {
    const auto found = std::find_if(next, steps.end(), can_run);
    if (found == steps.end())
      return InvalidArgument("the steps form a cycle, so ", Quoted(next->model), " can never run");
    std::iter_swap(next, found);
    for (const auto& [port, tensor] : next->outputs) known.insert(tensor);
  }
  return steps;
}

}  // namespace

absl::StatusOr<EnsembleGraph> EnsembleGraph::Create(const inference::ModelConfig& config) {
  if (config.ensemble_scheduling().step().empty())
    return InvalidArgument("it is an ensemble, and ensemble_scheduling has no step");
  if (config.input().empty() || config.output().empty())
    return InvalidArgument("an ensemble must list its inputs and outputs");
  std::vector<Step> steps;
  for (const inference::ModelEnsembling::Step& step : config.ensemble_scheduling().step()) {
    if (step.model_name().empty() || step.input_map().empty() || step.output_map().empty())
      return InvalidArgument("step ", steps.size() + 1,
                             " of the ensemble needs model_name, input_map and output_map");
    steps.push_back({step.model_name(),
                     step.model_version() == -1 ? "" : absl::StrCat(step.model_version()),
                     {step.input_map().begin(), step.input_map().end()},
                     {step.output_map().begin(), step.output_map().end()}});
  }
  RETURN_IF_ERROR(CheckTensors(config, steps));
  ASSIGN_OR_RETURN(steps, Sorted(config, std::move(steps)));
  return EnsembleGraph{std::move(steps)};
}

}  // namespace inferry
