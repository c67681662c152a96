#include "clients/cli/remote/one_request.h"

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "clients/cli/io/json.h"
#include "clients/cli/io/predictions.h"
#include "clients/cli/io/tensors.h"
#include "clients/cli/remote/job/recipe.h"
#include "clients/cli/remote/job/result_folder.h"
#include "clients/cli/remote/result_format.h"
#include "engine/base/file.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "engine/tensor/element_type.h"
#include "engine/tensor/noise.h"
#include "engine/tensor/npy.h"
#include "server/vision/codecs/jpeg_writer.h"
#include "server/vision/codecs/png_writer.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

struct Argument {
  std::string input_name;  // Empty if it has none.
  std::string path;
};

// Both names and paths may hold "=", so only a real input's name counts as one.
Argument ParseArgument(const std::string& text, const std::vector<TensorSpec>& specs) {
  const auto named = std::ranges::find_if(
      specs, [&](const TensorSpec& spec) { return text.starts_with(spec.name + "="); });
  if (named == specs.end()) return {"", text};
  return {named->name, text.substr(named->name.size() + 1)};
}

absl::StatusOr<std::vector<NamedTensor>> ReadOneForEach(const std::vector<std::string>& arguments,
                                                        const std::vector<TensorSpec>& specs) {
  if (arguments.size() != specs.size()) {
    return InvalidArgument("the model takes ", QuotedNames(specs), " and ", arguments.size(),
                           " files are named; name one .npy file for each input, a .npz file, a ",
                           "photo or a folder, or use --random");
  }
  std::vector<NamedTensor> inputs;
  for (const std::string& argument : arguments) {
    const auto [name, path] = ParseArgument(argument, specs);
    ASSIGN_OR_RETURN(const FileBytes file, FileBytes::Read(path));
    ASSIGN_OR_RETURN(Tensor tensor, Annotate(ParseNpy(file.view()), Quoted(path)));
    inputs.push_back({name.empty() ? specs[inputs.size()].name : name, std::move(tensor)});
  }
  return inputs;
}

absl::StatusOr<std::vector<NamedTensor>> MakeUpInputs(const std::vector<std::string>& shape_texts,
                                                      const std::vector<TensorSpec>& specs) {
  constexpr int64_t kDynamicSize = 224;
  std::vector<Shape> shapes;
  for (const TensorSpec& spec : specs) {
    Shape& shape = shapes.emplace_back(spec.shape);
    if (!shape.empty() && shape[0] == kDynamic) shape[0] = 1;
    std::ranges::replace(shape, kDynamic, kDynamicSize);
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

void PrintFigures(const Outcome& answer) {
  for (const Outcome::Part& part : answer.parts) {
    std::cout << "device " << part.device << ", "
              << absl::StrJoin(part.figures, ", ", absl::PairFormatter(" ")) << "\n";
  }
}

void PrintAsText(const Outcome& answer) {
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

void PrintAsJson(const Outcome& answer) {
  const Outcome::Part& last = answer.parts.back();
  Json report = {{"parameters", {{"device", last.device}}}, {"outputs", Json::array()}};
  for (const auto& [key, value] : last.figures) report["parameters"][key] = value;
  for (const auto& [name, tensor] : answer.outputs) {
    report["outputs"].push_back({{"name", name},
                                 {"datatype", std::string(NameOf(tensor.dtype()))},
                                 {"shape", tensor.shape()},
                                 {"data", ToDoubles(tensor)}});
  }
  PrintJson(report);
}

// `input_file` is the input's contents, if the input was one file.
absl::Status Save(const Outcome& outcome, absl::string_view input_file, bool is_photo,
                  const ModelCaller& model, WorkOptions options) {
  const fs::path folder = options.output_directory;
  if (folder.empty()) return absl::OkStatus();
  const ResultFormat format(model, options);
  for (std::string& input : options.inputs) input = ParseArgument(input, model.inputs()).path;
  const fs::path source = options.random ? "random" : fs::path(options.inputs[0]).filename();
  const fs::path name = format.NameFor(source, is_photo);
  const std::string quoted = Quoted((folder / name).string());
  std::error_code absent;
  for (const std::string& input : options.inputs) {
    if (fs::equivalent(input, folder / name, absent))
      return InvalidArgument("the result would replace the input ", quoted,
                             "; give --out another folder");
  }
  ASSIGN_OR_RETURN(const std::string file, format.Serialize(outcome, is_photo));
  RETURN_IF_ERROR(CreateFolders(folder));
  if (ResultFolder::IsOne(folder) || fs::is_empty(folder, absent)) {
    ASSIGN_OR_RETURN(
        const ResultFolder results,
        ResultFolder::Open(folder, RecipeOf(model, options), ResultFolder::Earlier::kKept));
    results.NoteOrigin(file, input_file);
    return results.Write(name, file);
  }
  // Among the user's files, overwrite only a name such as pets.jpg.json, which is surely a result.
  if (name == source && fs::exists(folder / name, absent))
    return InvalidArgument("the result would replace ", quoted,
                           ", which no job wrote; give --out another folder");
  return WriteFile(folder / name, file);
}

bool HasExtension(const std::string& path, std::initializer_list<absl::string_view> extensions) {
  return std::ranges::any_of(extensions, [&](absl::string_view extension) {
    return absl::EndsWithIgnoreCase(path, extension);
  });
}

absl::Status CheckDrawing(const std::string& drawing, const std::string& input) {
  if (std::error_code absent; fs::equivalent(drawing, input, absent))
    return InvalidArgument("--draw would replace the input ", Quoted(input), "; name another file");
  if (fs::path(drawing).has_extension() && !HasExtension(drawing, {".png", ".jpg", ".jpeg"}))
    return InvalidArgument("--draw writes .png or .jpg files, and not ", Quoted(drawing));
  return absl::OkStatus();
}

absl::Status SendPhoto(const ModelCaller& model, absl::string_view file, const WorkOptions& options,
                       bool json) {
  ASSIGN_OR_RETURN(const Outcome answer,
                   Annotate(model.Detect(file, ResultFormat(model, options).photo_options()),
                            Printable(options.inputs[0])));
  RETURN_IF_ERROR(Save(answer, file, true, model, options));
  if (answer.predictions.empty()) {
    (json ? PrintAsJson : PrintAsText)(answer);
    return absl::OkStatus();
  }
  const Json predictions = Json::parse(answer.predictions);
  if (json) {
    PrintJson(predictions);
  } else {
    PrintPredictions(predictions);
    PrintFigures(answer);
  }
  if (options.drawing.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Image image, DrawPredictions(file, predictions));
  ASSIGN_OR_RETURN(const std::string bytes, HasExtension(options.drawing, {".jpg", ".jpeg"})
                                                ? EncodeJpeg(image)
                                                : EncodePng(image));
  return WriteFile(options.drawing, bytes);
}

absl::Status SendArrays(const ModelCaller& model, const std::vector<NamedTensor>& arrays,
                        absl::string_view file, const WorkOptions& options, bool json) {
  if (!options.drawing.empty()) return InvalidArgument("--draw needs one photo as the input");
  ASSIGN_OR_RETURN(const Outcome answer, model.Infer(arrays));
  RETURN_IF_ERROR(Save(answer, file, false, model, options));
  if (options.random && !json) {
    for (const auto& [name, tensor] : arrays)
      std::cout << "sent " << Printable(name) << " " << ToString(tensor.shape()) << "\n";
  }
  (json ? PrintAsJson : PrintAsText)(answer);
  return absl::OkStatus();
}

}  // namespace

bool IsOneRequest(const ModelCaller& model, const WorkOptions& options) {
  const auto is_folder = [](const std::string& path) {
    std::error_code ignored;
    return fs::is_directory(path, ignored);
  };
  const auto is_one_input = [&](const std::string& argument) {
    return absl::EndsWithIgnoreCase(argument, ".npy") ||
           !ParseArgument(argument, model.inputs()).input_name.empty();
  };
  if (options.resume || std::ranges::any_of(options.inputs, is_folder)) return false;
  return options.inputs.size() <= 1 ||
         (model.inputs().size() > 1 && std::ranges::all_of(options.inputs, is_one_input));
}

absl::Status SendOneRequest(const ModelCaller& model, const WorkOptions& options, bool json) {
  if (options.inputs.size() != 1) {
    ASSIGN_OR_RETURN(const std::vector<NamedTensor> inputs,
                     options.random ? MakeUpInputs(options.shapes, model.inputs())
                                    : ReadOneForEach(options.inputs, model.inputs()));
    return SendArrays(model, inputs, "", options, json);
  }
  const std::string path = ParseArgument(options.inputs[0], model.inputs()).path;
  RETURN_IF_ERROR(CheckDrawing(options.drawing, path));
  ASSIGN_OR_RETURN(const FileBytes file, FileBytes::Read(path));
  // Send any other file as an image; the server says what is wrong with it.
  if (!IsArrayFile(path, file.view())) return SendPhoto(model, file.view(), options, json);
  ASSIGN_OR_RETURN(const std::vector<NamedTensor> arrays,
                   Annotate(ParseArrays(file.view()), Quoted(path)));
  return SendArrays(model, arrays, file.view(), options, json);
}

}  // namespace inferry
