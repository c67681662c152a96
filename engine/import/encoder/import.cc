#include "engine/import/encoder/import.h"

#include <algorithm>
#include <filesystem>

#include "engine/base/encoder_recipe.h"
#include "engine/base/file.h"
#include "engine/base/model_format.h"
#include "engine/import/encoder/encoder_writer.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reduce.h"
#include "engine/ops/reshape.h"

namespace inferry {
namespace {

absl::StatusOr<Safetensors> Open(const std::string& name, const ExternalFiles& files,
                                 Graph& graph) {
  ASSIGN_OR_RETURN(const absl::Span<const std::byte> file, files(name));
  graph.budget.AllowForFile(file.size());
  return Annotate(Safetensors::Parse(file), Quoted(name));
}

absl::StatusOr<Graph> ImportExport(const std::filesystem::path& name, const ExternalFiles& files) {
  ASSIGN_OR_RETURN(const absl::Span<const std::byte> file, files(name));
  ASSIGN_OR_RETURN(const ModelFormat format, DetectModelFormat(file));
  if (format != ModelFormat::kOnnx) return InvalidArgument("it is no ONNX file");
  return ImportModel(file,
                     [&](const std::string& data) { return files(name.parent_path() / data); });
}

Operand Pool(EncoderWriter& writer, const nlohmann::json& kinds, const Operand& states) {
  ASSIGN_OR_RETURN(const ValueId id, states);
  if (writer.rank(id) != 3 || writer.shape(id)[2] < 1)
    return InvalidArgument("the model's first output has shape ", ToString(writer.shape(id)),
                           "; pooling needs one vector a token");
  Operands pooled;
  for (const nlohmann::json& kind : kinds) {
    const ValueId numbers =
        writer.TokenInput(absl::StrCat(kPoolingPrefix, pooled.size()), DType::kFloat32);
    const Operand column = writer.Add(Unsqueeze(AxisSet().set(2)), {numbers});
    const bool is_max = kind == "max";
    pooled.push_back(writer.Add(
        Reduce(is_max ? Reduce::Kind::kMax : Reduce::Kind::kSum, AxisSet().set(1), false),
        {writer.Apply(is_max ? kAdd : kMultiply, {id, column})}));
  }
  return pooled.size() == 1 ? pooled[0] : writer.Add(Concat(1), pooled);
}

absl::StatusOr<Graph> Build(const nlohmann::json& recipe, const ExternalFiles& files) {
  Graph graph = {.format = "safetensors"};
  EncoderWriter writer(graph);
  Operand value;
  if (const std::string first = recipe.at("files").at(0); first.ends_with(".onnx")) {
    ASSIGN_OR_RETURN(graph, Annotate(ImportExport(first, files), Quoted(first)));
    value = writer.Convert(graph.outputs[0].value, {});
  } else {
    ASSIGN_OR_RETURN(const Safetensors weights, Open(first, files, graph));
    value = writer.Transformer(recipe.at("config"), weights);
  }
  if (!recipe.at("pooling").empty()) value = Pool(writer, recipe.at("pooling"), value);
  for (const nlohmann::json& layer : recipe.at("layers")) {
    RETURN_IF_ERROR(value.status());
    ASSIGN_OR_RETURN(const Safetensors weights, Open(layer.at("file"), files, graph));
    std::string name = layer.at("name");
    if (!weights.contains(name + ".weight")) {
      ASSIGN_OR_RETURN(const std::string prefix, weights.PrefixOf(name + ".weight"));
      name.insert(0, prefix);
    }
    const Operand result =
        writer.Activation(layer.at("activation"), writer.Linear(weights, name, value));
    // A residual of another width has a projection of its own.
    const Operand kept =
        weights.contains("residual.weight") ? writer.Linear(weights, "residual", value) : value;
    value = MemberOr(layer, "residual", false) ? writer.Apply(kAdd, {result, kept}) : result;
  }
  ASSIGN_OR_RETURN(const ValueId output, value);
  if (writer.rank(output) != 2 || writer.shape(output)[1] < 1)
    return InvalidArgument("the model gives the shape ", ToString(writer.shape(output)),
                           "; it must give one vector a text");
  graph.outputs = {{"features", output}};
  return graph;
}

}  // namespace

absl::StatusOr<Graph> ImportEncoder(absl::Span<const std::byte> recipe,
                                    const ExternalFiles& external_files) {
  if (external_files == nullptr) return InvalidArgument("an encoder needs the files of its folder");
  ASSIGN_OR_RETURN(const nlohmann::json json, ParseJson(AsChars(recipe)));
  return ReadingJson([&] { return Build(json.at("encoder"), external_files); });
}

std::vector<std::string> ListEncoderFiles(absl::Span<const std::byte> recipe) {
  using Names = std::vector<std::string>;
  const auto list = [&]() -> absl::StatusOr<Names> {
    ASSIGN_OR_RETURN(const nlohmann::json json, ParseJson(AsChars(recipe)));
    return json.at("encoder").at("files").get<Names>();
  };
  return ReadingJson(list).value_or(Names());
}

}  // namespace inferry
