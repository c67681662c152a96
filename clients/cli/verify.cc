#include "engine/session/verify.h"

#include <algorithm>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "clients/cli/commands.h"
#include "clients/cli/json.h"
#include "clients/cli/local.h"
#include "clients/cli/tensors.h"
#include "engine/core/status_macros.h"
#include "engine/core/text.h"
#include "engine/session/model_file.h"
#include "engine/session/profile.h"

namespace inferry {
namespace {

absl::StatusOr<std::vector<NamedTensor>> MakeInputs(const Model& model,
                                                    const VerifyOptions& options) {
  const std::vector<TensorSpec>& specs = model.signature.inputs;
  std::vector<NamedTensor> inputs;
  if (options.inputs.empty()) {
    ASSIGN_OR_RETURN(const BatchShape batch, ChooseBatch(model, options.shapes));
    const int64_t rows = model.signature.fixed_rows;
    if (batch.items != rows)
      return InvalidArgument("--shape has ", batch.items, " rows; verify takes ", rows);
    return NoiseFor(model.signature, batch);
  }
  if (options.inputs.size() != specs.size())
    return InvalidArgument("give --input once for each of ", QuotedNames(specs));
  for (size_t i = 0; i < specs.size(); ++i) {
    ASSIGN_OR_RETURN(const Tensor tensor, ReadNpyFile(options.inputs[i]));
    inputs.push_back({specs[i].name, tensor});
  }
  return inputs;
}

// Where nothing would serve, the defaults show which layers are at fault.
Tuning TuningThatServes(Device& device, const Model& model) {
  const auto session = Session::Create(device, model);
  if (!session.ok()) return {};
  PrintNotes((*session)->notes());
  return (*session)->tuning();
}

// Starts with the tensor's place, which is unique, and goes on with what is safe of its name.
std::string FileStem(absl::string_view kind, size_t number, const std::string& name) {
  std::string safe = name.substr(0, 80);
  std::ranges::replace_if(
      safe, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  return absl::StrFormat("%s_%04d_%s", kind, number, safe);
}

absl::Status Dump(const std::string& folder, const std::vector<NamedTensor>& inputs,
                  const std::vector<LayerResult>& layers) {
  for (size_t i = 0; i < inputs.size(); ++i)
    RETURN_IF_ERROR(WriteNpyFile(folder, FileStem("input", i, inputs[i].name), inputs[i].tensor));
  for (size_t i = 0; i < layers.size(); ++i) {
    RETURN_IF_ERROR(WriteNpyFile(folder, FileStem("tensor", i, layers[i].output.name),
                                 layers[i].output.tensor));
  }
  return absl::OkStatus();
}

void Print(const std::vector<LayerResult>& layers, bool json) {
  Json list = Json::array();
  if (!json)
    std::cout << absl::StrFormat("%4s  %-13s %9s %9s  %s\n", "step", "operator", "error",
                                 "tolerance", "output");
  for (const auto& [step, op, output, difference] : layers) {
    list.push_back({{"step", step},
                    {"operator", op},
                    {"output", output.name},
                    {"error", difference.error},
                    {"tolerance", difference.tolerance},
                    {"ok", difference.ok()}});
    if (json) continue;
    std::cout << absl::StrFormat("%4d  %-13s %9.2g %9.2g  %s%s\n", step, op, difference.error,
                                 difference.tolerance, output.name,
                                 difference.ok() ? "" : "  DIFFERS");
  }
  if (json) PrintJson({{"layers", list}});
}

}  // namespace

absl::Status Verify(const VerifyOptions& options, bool json) {
  ASSIGN_OR_RETURN(const Model model,
                   LoadModelFile(options.model, {.kernels = options.local.kernels}));
  ASSIGN_OR_RETURN(const std::vector<NamedTensor> inputs, MakeInputs(model, options));
  ASSIGN_OR_RETURN(const auto device, OpenLocalDevice(options.local));
  ASSIGN_OR_RETURN(const std::vector<LayerResult> layers,
                   VerifyLayers(*device, model, inputs, TuningThatServes(*device, model)));
  if (!options.dump_directory.empty())
    RETURN_IF_ERROR(Dump(options.dump_directory, inputs, layers));
  Print(layers, json);
  for (const auto& [step, op, output, difference] : layers) {
    if (difference.ok()) continue;
    return absl::DataLossError(absl::StrCat(
        "the first layer that differs from the reference is step ", step, ", ", op, " ",
        Quoted(output.name), ": error ", difference.error, ", tolerance ", difference.tolerance));
  }
  if (!json) std::cout << "All layers match the reference on " << device->info().name << ".\n";
  return absl::OkStatus();
}

}  // namespace inferry
