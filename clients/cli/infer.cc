#include <algorithm>
#include <filesystem>
#include <iostream>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "clients/cli/commands.h"
#include "clients/cli/findings.h"
#include "clients/cli/json.h"
#include "clients/cli/remote.h"
#include "clients/cli/tensors.h"
#include "engine/core/element_type.h"
#include "engine/core/file.h"
#include "engine/core/noise.h"
#include "engine/core/status_macros.h"
#include "engine/core/text.h"
#include "server/image/photo_file.h"

namespace inferry {
namespace {

absl::StatusOr<std::vector<NamedTensor>> ReadInputs(const std::vector<std::string>& arguments,
                                                    const std::vector<TensorSpec>& specs) {
  if (arguments.size() != specs.size()) {
    return InvalidArgument("the model takes ", QuotedNames(specs), " and ", arguments.size(),
                           " files are named; name one .npy file for each input, or use --random");
  }
  std::vector<NamedTensor> inputs;
  for (const std::string& argument : arguments) {
    // Both names and paths may hold "=", so only a real input's name counts as one.
    const auto named = std::ranges::find_if(
        specs, [&](const TensorSpec& spec) { return argument.starts_with(spec.name + "="); });
    const std::string path =
        named == specs.end() ? argument : argument.substr(named->name.size() + 1);
    ASSIGN_OR_RETURN(Tensor tensor, ReadNpyFile(path));
    inputs.push_back(
        {named == specs.end() ? specs[inputs.size()].name : named->name, std::move(tensor)});
  }
  return inputs;
}

absl::StatusOr<std::vector<NamedTensor>> MakeUpInputs(const std::vector<std::string>& shape_texts,
                                                      const std::vector<TensorSpec>& specs) {
  constexpr int64_t kOpenSize = 224;
  std::vector<Shape> shapes;
  for (const TensorSpec& spec : specs) {
    Shape& shape = shapes.emplace_back(spec.shape);
    if (!shape.empty() && shape[0] == kOpen) shape[0] = 1;
    std::ranges::replace(shape, kOpen, kOpenSize);
  }
  if (!shape_texts.empty()) {
    ASSIGN_OR_RETURN(shapes, ParseShapes(shape_texts, specs));
  }
  std::vector<NamedTensor> inputs;
  for (size_t i = 0; i < specs.size(); ++i) {
    RETURN_IF_ERROR(CheckShape(shapes[i]));
    inputs.push_back({specs[i].name, Tensor(specs[i].dtype, shapes[i])});
    FillWithNoise(inputs.back().tensor);
  }
  return inputs;
}

// By number, since a tensor's name may hold anything.
absl::Status WriteOutputs(const std::vector<NamedTensor>& outputs,
                          const std::filesystem::path& folder) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    RETURN_IF_ERROR(WriteNpyFile(folder, absl::StrCat("output_", i), outputs[i].tensor));
  }
  return absl::OkStatus();
}

// Whatever is not named or made as a NumPy file goes to the daemon, which says what is wrong with
// it.
bool IsPhoto(const std::string& path) {
  const absl::StatusOr<Mapping> file = MapFile(path);
  if (file.ok() && PhotoFile::Recognizes(AsChars(file->bytes()))) return true;
  return !absl::EndsWithIgnoreCase(path, ".npy") &&
         (file.ok() ? !absl::StartsWith(AsChars(file->bytes()), "\x93NUMPY")
                    : !absl::StrContains(path, "="));
}

void PrintFigures(const RemoteAnswer& answer) {
  std::cout << "device " << answer.device << ", "
            << absl::StrJoin(answer.figures, ", ", absl::PairFormatter(" ")) << "\n";
}

void PrintAsText(const RemoteAnswer& answer) {
  constexpr size_t kShown = 10;
  const auto short_number = [](std::string* out, double value) {
    absl::StrAppendFormat(out, "%.4g", value);
  };
  for (const auto& [name, tensor] : answer.outputs) {
    const std::vector<double> values = ToDoubles(tensor);
    std::cout << name << "  " << NameOf(tensor.dtype()) << " " << ToString(tensor.shape()) << "\n  "
              << absl::StrJoin(absl::MakeConstSpan(values).subspan(0, kShown), " ", short_number);
    if (values.size() > kShown) {
      const auto largest = std::ranges::max_element(values);
      std::cout << absl::StrFormat(" ...  (largest: %.4g at %d)", *largest,
                                   largest - values.begin());
    }
    std::cout << "\n";
  }
  PrintFigures(answer);
}

void PrintAsJson(const RemoteAnswer& answer) {
  Json report = {{"parameters", {{"device", answer.device}}}, {"outputs", Json::array()}};
  for (const auto& [key, value] : answer.figures) report["parameters"][key] = value;
  for (const auto& [name, tensor] : answer.outputs) {
    report["outputs"].push_back({{"name", name},
                                 {"datatype", std::string(NameOf(tensor.dtype()))},
                                 {"shape", tensor.shape()},
                                 {"data", ToDoubles(tensor)}});
  }
  PrintJson(report);
}

absl::Status InferPhoto(RemoteModel& model, const InferOptions& options, bool json) {
  const std::string& path = options.inputs[0];
  ASSIGN_OR_RETURN(const std::string file, ReadFile(path));
  std::vector<std::string> wanted;
  if (!options.output_directory.empty()) wanted = model.output_names();
  if (!options.drawing.empty()) wanted.emplace_back("answer");
  ASSIGN_OR_RETURN(
      const RemoteAnswer answer,
      Annotate(model.InferPhoto(file, options.photo_parameters, wanted, options.timeout_seconds),
               Printable(path)));
  RETURN_IF_ERROR(WriteOutputs(answer.outputs, options.output_directory));
  if (answer.findings.empty()) {
    (json ? PrintAsJson : PrintAsText)(answer);
    return absl::OkStatus();
  }
  const Json findings = Json::parse(answer.findings);
  if (json) {
    PrintJson(findings);
  } else {
    PrintFindings(findings);
    PrintFigures(answer);
  }
  if (options.drawing.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::string png, DrawFindings(file, findings));
  return WriteFile(options.drawing, png);
}

}  // namespace

absl::Status Infer(const InferOptions& options, bool json) {
  ASSIGN_OR_RETURN(const auto model,
                   RemoteModel::Connect(options.url, options.model, options.wait_seconds));
  if (options.inputs.size() == 1 && IsPhoto(options.inputs[0]))
    return InferPhoto(*model, options, json);
  if (!options.drawing.empty()) return InvalidArgument("--draw needs one photo as the input");
  ASSIGN_OR_RETURN(const std::vector<NamedTensor> inputs,
                   options.random ? MakeUpInputs(options.shapes, model->inputs())
                                  : ReadInputs(options.inputs, model->inputs()));
  ASSIGN_OR_RETURN(const RemoteAnswer answer, model->Infer(inputs, options.timeout_seconds));
  if (!options.output_directory.empty())
    RETURN_IF_ERROR(WriteOutputs(answer.outputs, options.output_directory));
  if (options.random && !json) {
    for (const auto& [name, tensor] : inputs)
      std::cout << "sent " << Printable(name) << " " << ToString(tensor.shape()) << "\n";
  }
  (json ? PrintAsJson : PrintAsText)(answer);
  return absl::OkStatus();
}

}  // namespace inferry
