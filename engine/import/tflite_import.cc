#include "engine/import/tflite_import.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engine/core/status_macros.h"
#include "engine/core/text.h"
#include "engine/import/tflite_generated.h"
#include "engine/import/tflite_names.h"
#include "engine/import/tflite_operators.h"
#include "engine/import/tflite_reader.h"

namespace inferry {
namespace {

absl::StatusOr<const tflite::Model*> Verify(absl::Span<const std::byte> file) {
  // A larger file keeps its weights after the FlatBuffer.
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(file.data()),
                                 std::min<size_t>(file.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1));
  if (!tflite::VerifyModelBuffer(verifier)) {
    return InvalidArgument("the TFLite file is cut short or damaged: its ", file.size(),
                           " bytes do not hold what it refers to; copy or download it again");
  }
  const tflite::Model* model = tflite::GetModel(file.data());
  if (model->version() != 3) {
    return InvalidArgument("the file has TFLite schema version ", model->version(),
                           "; only 3 exists in released converters");
  }
  if (Length(model->subgraphs()) == 0) return InvalidArgument("the TFLite file holds no graph");
  return model;
}

absl::StatusOr<std::string> OperatorName(const tflite::Model& model, const tflite::Operator& op) {
  ASSIGN_OR_RETURN(const tflite::OperatorKind* kind,
                   Entry(model.operator_kinds(), op.kind_index(), "operator code"));
  const int code = std::max<int>(kind->short_code(), kind->code());
  if (code != kTfliteCustomCode) return TfliteOperatorName(code);
  return absl::StrCat("custom operator ", Quoted(flatbuffers::GetString(kind->custom_name())));
}

// Empty if the operator can be imported, else how to list it.
absl::StatusOr<std::string> Obstacle(const TfliteReader& reader, const tflite::Operator& op,
                                     const std::string& name) {
  const TfliteOperatorRule* rule = FindTfliteOperator(name);
  if (rule == nullptr) return name;
  for (size_t i = 0; i < std::min(Length(op.inputs()), rule->float_inputs); ++i) {
    const int index = op.inputs()->Get(i);
    if (index == -1) continue;
    ASSIGN_OR_RETURN(const tflite::Tensor* tensor, reader.FileTensor(index));
    if (TfliteDType(tensor->element_type()) != DType::kFloat32) {
      return absl::StrCat(name, " on ", TfliteTypeName(tensor->element_type()));
    }
  }
  return std::string();
}

// Names everything that is missing at once, so that nobody finds out one operator at a time.
absl::Status CheckSupport(const tflite::Model& model, const TfliteReader& reader) {
  std::map<std::string, int> obstacles;
  for (size_t i = 0; i < Length(reader.subgraph().operators()); ++i) {
    const tflite::Operator& op = *reader.subgraph().operators()->Get(i);
    ASSIGN_OR_RETURN(const std::string name, OperatorName(model, op));
    ASSIGN_OR_RETURN(const std::string obstacle, Obstacle(reader, op, name));
    if (!obstacle.empty()) ++obstacles[obstacle];
  }
  if (obstacles.empty()) return absl::OkStatus();
  const auto with_count = [](std::string* out, const auto& entry) {
    absl::StrAppend(out, entry.first, " (", entry.second, "x)");
  };
  return absl::UnimplementedError(absl::StrCat(
      "unsupported operators: ", absl::StrJoin(obstacles, ", ", with_count),
      obstacles.contains("custom operator \"edgetpu-custom-op\"")
          ? "; this file was compiled for the Edge TPU, so use the one that it was made from"
          : "; docs/models.md lists the FP32 operators that run"));
}

// Callers address tensors by name, and files may leave names out or repeat them.
void MakeNamesUnique(std::vector<Port>& ports, absl::string_view fallback) {
  std::set<std::string> taken;
  for (size_t i = 0; i < ports.size(); ++i) {
    std::string& name = ports[i].name;
    if (name.empty()) name = absl::StrCat(fallback, "_", i);
    while (!taken.insert(name).second) absl::StrAppend(&name, "_", i);
  }
}

}  // namespace

absl::StatusOr<Graph> ImportTflite(absl::Span<const std::byte> file) {
  ASSIGN_OR_RETURN(const tflite::Model* model, Verify(file));
  Graph graph;
  TfliteReader reader(file, *model, graph);
  RETURN_IF_ERROR(CheckSupport(*model, reader));
  const tflite::Subgraph& subgraph = reader.subgraph();
  if (Length(subgraph.inputs()) == 0 || Length(subgraph.outputs()) == 0) {
    return InvalidArgument("the model needs at least one input and one output");
  }

  for (const int index : *subgraph.inputs()) RETURN_IF_ERROR(reader.DefineInput(index));
  for (size_t i = 0; i < Length(subgraph.operators()); ++i) {
    const tflite::Operator& op = *subgraph.operators()->Get(i);
    ASSIGN_OR_RETURN(const std::string name, OperatorName(*model, op));
    RETURN_IF_ERROR(Annotate(ImportTfliteOperator(*FindTfliteOperator(name), op, reader),
                             absl::StrCat("operator ", i, " (", name, ")")));
  }
  for (const int index : *subgraph.outputs()) {
    ASSIGN_OR_RETURN(const ValueId id, reader.Read(index));
    graph.outputs.push_back({graph.values[id].name, id});
  }
  MakeNamesUnique(graph.inputs, "input");
  MakeNamesUnique(graph.outputs, "output");
  return graph;
}

}  // namespace inferry
