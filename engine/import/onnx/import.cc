#include "engine/import/onnx/import.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/base/text.h"
#include "engine/import/onnx/fuse_integer_products.h"
#include "engine/import/onnx/rules.h"
#include "engine/import/unsupported_ops.h"

namespace inferry {
namespace {

constexpr int64_t kOldestOpset = 7;
constexpr int64_t kNewestOpset = 25;

const OnnxRule* FindRule(absl::string_view name) {
  for (const auto rules :
       {OnnxArithmeticRules(), OnnxAttentionRules(), OnnxDynamicQuantizationRules(),
        OnnxFusedAttentionRules(), OnnxFusedLayerRules(), OnnxGroupQueryAttentionRules(),
        OnnxLayerRules(), OnnxLayoutRules(), OnnxLowBitRules(), OnnxNormalizationRules(),
        OnnxQuantizationRules(), OnnxReductionRules(), OnnxRotaryRules(), OnnxSamplingRules(),
        OnnxSequenceRules(), OnnxShapeRules()}) {
    if (const auto* rule = std::ranges::find(rules, name, &OnnxRule::name); rule != rules.end())
      return rule;
  }
  return nullptr;
}

// What to do about an unsupported operator.
const char* Advice(const std::string& name) {
  if (name == "NonMaxSuppression") {
    return "sizes may not depend on the data, so export without suppression (nms=False in "
           "Ultralytics) and suppress in the client";
  }
  if (name == "NonZero" || name == "Compress" || name == "Unique") {
    return "sizes may not depend on the data, so export with torch.where or a top-k in place of "
           "indexing by a mask, or without the post-processing";
  }
  if (name == "If" || name == "Loop" || name == "Scan" || name.find("Sequence") != name.npos) {
    return "control flow and sequences cannot run, so export by tracing, which unrolls loops, and "
           "fold constant branches with a simplifier such as onnxslim";
  }
  if (name.starts_with("QLinear"))
    return "quantize statically in QDQ form (QuantFormat.QDQ in ONNX Runtime)";
  if (name.find('.') != name.npos) {
    return "of other domains only ONNX Runtime's common transformer operators run, so use the "
           "model as it was before a runtime optimised it, with its functions inlined "
           "(onnx.inliner)";
  }
  return nullptr;
}

// The operators that the outputs need, in topological order. Files ought to be sorted, but
// converters append casts at the end. A valid file order is kept.
absl::StatusOr<std::vector<const OnnxOperator*>> Schedule(const OnnxFile& file) {
  std::map<std::string, size_t> writers;
  for (size_t i = 0; i < file.operators.size(); ++i) {
    for (const std::string& name : file.operators[i].outputs) writers.emplace(name, i);
  }
  writers.erase("");
  std::map<size_t, std::vector<size_t>> readers;  // Has an entry for each needed operator.
  std::vector<int> waits_for(file.operators.size());
  std::vector<size_t> unvisited;
  const auto need = [&](const std::string& name) -> std::vector<size_t>* {
    const auto writer = writers.find(name);
    if (writer == writers.end()) return nullptr;
    if (!readers.contains(writer->second)) unvisited.push_back(writer->second);
    return &readers[writer->second];
  };
  for (const OnnxPort& output : file.outputs) need(output.name);
  std::set<size_t> ready;
  while (!unvisited.empty()) {
    const size_t index = unvisited.back();
    unvisited.pop_back();
    for (const std::string& name : file.operators[index].inputs) {
      if (std::vector<size_t>* list = need(name)) {
        list->push_back(index);
        ++waits_for[index];
      }
    }
    if (waits_for[index] == 0) ready.insert(index);
  }

  std::vector<const OnnxOperator*> order;
  while (!ready.empty()) {
    const size_t index = ready.extract(ready.begin()).value();
    order.push_back(&file.operators[index]);
    for (const size_t reader : readers[index]) {
      if (--waits_for[reader] == 0) ready.insert(reader);
    }
  }
  if (order.size() < readers.size()) return InvalidArgument("the graph's operators form a cycle");
  return order;
}

absl::Status DefineInput(const OnnxPort& port, OnnxScope& scope) {
  ASSIGN_OR_RETURN(const DType dtype, port.dtype);
  if (!port.shape)
    return InvalidArgument(
        "it has no shape; export the model with one, in which sizes may be open");
  RETURN_IF_ERROR(CheckShape(*port.shape, Emptiness::kAllowed));
  const std::string name = Printable(port.name);
  const ValueId id = scope.graph.AddValue({name, dtype, *port.shape});
  scope.graph.inputs.push_back({name, id, port.axis_names});
  ASSIGN_OR_RETURN(const ValueId usable,
                   dtype == DType::kFloat16 ? GraphWriter(scope.graph).Convert(id, {}) : id);
  return scope.Define(port.name, usable);
}

absl::Status DefineOutput(const OnnxPort& port, OnnxScope& scope) {
  if (!absl::IsNotFound(port.dtype.status())) RETURN_IF_ERROR(port.dtype.status());
  const std::string name = Printable(port.name);
  if (std::ranges::count(scope.graph.outputs, name, &Port::name) > 0) return absl::OkStatus();
  ASSIGN_OR_RETURN(ValueId id, scope.Read(port.name));
  const DType computed = scope.graph.values[id].dtype;
  const DType declared = port.dtype.value_or(computed);
  if (declared == DType::kFloat16 && computed == DType::kFloat32) {
    ASSIGN_OR_RETURN(id, GraphWriter(scope.graph).Convert(id, {declared}));
    scope.graph.values[id].name = name;
  } else if (declared != computed) {
    return InvalidArgument("it is declared as ", NameOf(declared), " but computed as ",
                           NameOf(computed));
  }
  scope.graph.outputs.push_back({name, id});
  return absl::OkStatus();
}

absl::Status ImportOperator(const OnnxOperator& op, OnnxScope& scope) {
  const size_t first_new = scope.graph.values.size();
  OnnxNode node(op, scope);
  const std::string name = op.name.empty() ? op.outputs[0] : op.name;
  RETURN_IF_ERROR(Annotate(node.Finish(FindRule(op.type)->import(node)),
                           absl::StrCat(op.type, " ", Quoted(name))));
  // Intermediate values are named after the operator's output.
  for (size_t id = first_new; id < scope.graph.values.size(); ++id) {
    Value& value = scope.graph.values[id];
    value.layer_name = Printable(op.name);
    if (value.name.empty())
      value.name = absl::StrCat(Printable(op.outputs[0]), "#", id - first_new);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Graph> ImportOnnx(absl::Span<const std::byte> file,
                                 const ExternalFiles& external_files) {
  OnnxScope scope{.graph = {.format = "onnx"}};
  ASSIGN_OR_RETURN(scope.file, ReadOnnxFile(file, external_files, scope.graph.budget));
  FuseIntegerProducts(scope.file);
  ASSIGN_OR_RETURN(const std::vector<const OnnxOperator*> operators, Schedule(scope.file));
  UnsupportedOps unsupported("docs/models.md");
  for (const OnnxOperator* op : operators) {
    if (FindRule(op->type) == nullptr)
      unsupported.Add(Printable(op->type.substr(0, 80)), Advice(op->type));
  }
  RETURN_IF_ERROR(unsupported.status());
  if (scope.file.opset < kOldestOpset || scope.file.opset > kNewestOpset) {
    return absl::UnimplementedError(absl::StrCat(
        "the model has opset ", scope.file.opset, "; export it with one from ", kOldestOpset,
        " to ", kNewestOpset, ", or convert it with onnx.version_converter"));
  }
  if (scope.file.inputs.empty() || scope.file.outputs.empty())
    return InvalidArgument("the model needs at least one input and one output");

  for (const OnnxPort& port : scope.file.inputs)
    RETURN_IF_ERROR(Annotate(DefineInput(port, scope), absl::StrCat("input ", Quoted(port.name))));
  for (const OnnxOperator* op : operators) RETURN_IF_ERROR(ImportOperator(*op, scope));
  for (const OnnxPort& port : scope.file.outputs)
    RETURN_IF_ERROR(
        Annotate(DefineOutput(port, scope), absl::StrCat("output ", Quoted(port.name))));
  return std::move(scope.graph);
}

}  // namespace inferry
