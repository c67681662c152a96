#include "engine/import/onnx/import.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/base/text.h"
#include "engine/import/onnx/fuse_integer_products.h"
#include "engine/import/onnx/scope.h"

namespace inferry {
namespace {

constexpr int64_t kOldestOpset = 7;
constexpr int64_t kNewestOpset = 25;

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
  if (scope.sequences.contains(id))
    return absl::UnimplementedError("it is a sequence; only tensors are supported");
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

}  // namespace

absl::StatusOr<Graph> ImportOnnx(absl::Span<const std::byte> file,
                                 const ExternalFiles& external_files) {
  OnnxScope scope{.graph = {.format = "onnx"}};
  ASSIGN_OR_RETURN(scope.file, ReadOnnxFile(file, external_files, scope.graph.budget));
  FuseIntegerProducts(scope.file);
  OnnxScope::Frame frame = {&scope.file};
  scope.frame = &frame;
  ASSIGN_OR_RETURN(const std::vector<const OnnxOperator*> operators, scope.Schedule());
  if (scope.file.opset < kOldestOpset || scope.file.opset > kNewestOpset) {
    return absl::UnimplementedError(absl::StrCat(
        "the model has opset ", scope.file.opset, "; export it with one from ", kOldestOpset,
        " to ", kNewestOpset, ", or convert it with onnx.version_converter"));
  }
  if (scope.file.inputs.empty() || scope.file.outputs.empty())
    return InvalidArgument("the model needs at least one input and one output");

  for (const OnnxPort& port : scope.file.inputs)
    RETURN_IF_ERROR(Annotate(DefineInput(port, scope), absl::StrCat("input ", Quoted(port.name))));
  for (const OnnxOperator* op : operators) RETURN_IF_ERROR(scope.Import(*op));
  for (const OnnxPort& port : scope.file.outputs)
    RETURN_IF_ERROR(
        Annotate(DefineOutput(port, scope), absl::StrCat("output ", Quoted(port.name))));
  return std::move(scope.graph);
}

}  // namespace inferry
