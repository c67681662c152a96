#include "server/model/ports.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "server/base/labels.h"
#include "server/model/classification.h"

namespace inferry {
namespace {

// Carries the dynamic sizes of `shape` from one pattern to the other, if it fits the first.
Shape Carry(const Shape& shape, const Shape& from, Shape to) {
  if (!Compatible(shape, from)) return shape;
  auto next = to.begin();
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] != kDynamic) continue;
    next = std::find(next, to.end(), kDynamic);
    *next++ = shape[axis];
  }
  return to;
}

bool HoldTheSame(Shape a, Shape b) {
  if (std::ranges::count(a, kDynamic) != std::ranges::count(b, kDynamic)) return false;
  std::ranges::replace(a, kDynamic, 1);
  std::ranges::replace(b, kDynamic, 1);
  return ElementCount(a) == ElementCount(b);
}

template <typename Listed>
absl::Status Narrow(const Listed& listed, const inference::ModelConfig& config, ServedPort& port) {
  const std::string type = ConfigTypeOf(port.dtype);
  if (listed.data_type() != inference::TYPE_INVALID && DataType_Name(listed.data_type()) != type)
    return InvalidArgument("the config has ", DataType_Name(listed.data_type()),
                           " and the model has ", type);
  if (listed.dims().empty()) return absl::OkStatus();

  Shape outer(listed.dims().begin(), listed.dims().end());
  Shape inner = listed.has_reshape()
                    ? Shape(listed.reshape().shape().begin(), listed.reshape().shape().end())
                    : outer;
  // A config cannot say "no axes".
  const bool is_scalar = !port.has_any_rank &&
                         Rank(port.shape) == (config.max_batch_size() > 0 ? 1 : 0) &&
                         outer == Shape{1};
  if (is_scalar) inner.clear();
  // Triton infers a batch that the config does not mention.
  if (config.max_batch_size() > 0 ||
      (!config.has_max_batch_size() && inner.size() + 1 == port.shape.size())) {
    outer.insert(outer.begin(), kDynamic);
    inner.insert(inner.begin(), kDynamic);
  }
  if (port.has_any_rank) port.shape.assign(inner.size(), kDynamic);
  if (!Compatible(inner, port.shape)) {
    return InvalidArgument("the config makes its shape ", ToString(inner), " and the model has ",
                           ToString(port.shape),
                           "; dims leave out the batch axis if max_batch_size is above 0");
  }
  RETURN_IF_ERROR(CheckShape(outer, Emptiness::kAllowed));
  RETURN_IF_ERROR(CheckShape(inner, Emptiness::kAllowed));
  if (!HoldTheSame(outer, inner))
    return InvalidArgument("the config reshapes ", ToString(outer), " to ", ToString(inner),
                           ", which has another size");
  if (listed.has_reshape() || is_scalar) {
    port.shape = std::move(outer);
    port.reshaped = std::move(inner);
  } else {
    std::ranges::transform(port.shape, outer, port.shape.begin(),
                           [](int64_t a, int64_t b) { return std::max(a, b); });
  }
  return absl::OkStatus();
}

// Those that the config lists come first.
template <typename Listed>
absl::StatusOr<std::vector<ServedPort>> Arrange(const char* kind, const Signature& signature,
                                                const inference::ModelConfig& config,
                                                const std::vector<TensorSpec>& specs,
                                                const Listed& listed) {
  std::vector<ServedPort> ports;
  ports.reserve(specs.size());
  for (const TensorSpec& spec : specs)
    ports.push_back({.name = spec.name,
                     .dtype = spec.dtype,
                     .shape = StackedShape(signature, spec.shape, kDynamic),
                     .alias = spec.alias,
                     .has_any_rank = spec.has_any_rank});
  auto next = ports.begin();
  for (const auto& entry : listed) {
    const auto port = std::ranges::find(ports, entry.name(), &ServedPort::name);
    const std::string what = absl::StrCat(kind, " ", Quoted(entry.name()));
    if (port == ports.end())
      return InvalidArgument("the config has the ", what, " and the model has ",
                             QuotedNames(specs));
    if (port < next) return InvalidArgument("the config has the ", what, " twice");
    RETURN_IF_ERROR(Annotate(Narrow(entry, config, *port), what));
    std::rotate(next++, port, port + 1);
  }
  // Clients fill every input that they are told of, so one with a default shows only if listed.
  const auto has_default = [&](const ServedPort& port) {
    return std::ranges::find(specs, port.name, &TensorSpec::name)->default_value.has_value();
  };
  ports.erase(std::remove_if(next, ports.end(), has_default), ports.end());
  return ports;
}

absl::Status AddLabels(const ModelSettings& settings, std::vector<ServedPort>& outputs) {
  const inference::ModelConfig& config = settings.triton.values;
  for (int i = 0; i < std::ssize(outputs); ++i) {
    std::filesystem::path file = settings.labels;
    if (i < config.output_size() && !config.output(i).label_filename().empty()) {
      if (settings.folder.empty())
        return InvalidArgument("label_filename needs a model with a folder of its own");
      file = settings.folder / config.output(i).label_filename();
    }
    if (file.empty()) continue;
    ASSIGN_OR_RETURN(outputs[i].labels, ReadLabels(file));
  }
  return absl::OkStatus();
}

template <typename Listed>
absl::StatusOr<std::vector<ServedPort>> Declared(const Listed& listed, bool has_batch_axis) {
  std::vector<ServedPort> ports;
  for (const auto& entry : listed) {
    const std::string what = "the ensemble's " + Quoted(entry.name());
    const std::string type = DataType_Name(entry.data_type());
    ServedPort port = {entry.name(), DTypeFromName(absl::StripPrefix(type, "TYPE_")),
                       Shape(entry.dims().begin(), entry.dims().end())};
    if (ConfigTypeOf(port.dtype) != type || port.shape.empty() || entry.has_reshape())
      return InvalidArgument(what, " needs dims, a data_type that is supported, and no reshape");
    if (has_batch_axis) port.shape.insert(port.shape.begin(), kDynamic);
    RETURN_IF_ERROR(Annotate(CheckShape(port.shape, Emptiness::kAllowed), what));
    ports.push_back(std::move(port));
  }
  return ports;
}

}  // namespace

Shape FitBatchAxis(const Shape& shape, const Shape& pattern) {
  Shape fitted = shape;
  if (shape.size() < pattern.size()) {
    fitted.insert(fitted.begin(), 1);
  } else if (shape.size() > pattern.size() && Compatible({shape[0]}, {1})) {
    fitted.erase(fitted.begin());
  }
  return Compatible(fitted, pattern) ? fitted : shape;
}

absl::StatusOr<Ports> Ports::Create(const Signature& signature, const ModelSettings& settings) {
  const inference::ModelConfig& config = settings.triton.values;
  Ports ports = {.has_batch_axis = signature.batched || config.max_batch_size() > 0};
  // Another signature has other outputs too.
  if (signature.format == "tflite") ports.output_advice = signature.input_advice;
  ASSIGN_OR_RETURN(ports.inputs,
                   Arrange("input", signature, config, signature.inputs, config.input()));
  ASSIGN_OR_RETURN(ports.outputs,
                   Arrange("output", signature, config, signature.outputs, config.output()));
  std::vector<ServedPort>& outputs = ports.outputs;
  if (config.output_size() > 0) outputs.resize(config.output_size());
  RETURN_IF_ERROR(AddLabels(settings, outputs));
  return ports;
}

absl::StatusOr<Ports> Ports::ForEnsemble(const ModelSettings& settings) {
  const inference::ModelConfig& config = settings.triton.values;
  Ports ports = {.has_batch_axis = config.max_batch_size() > 0};
  ASSIGN_OR_RETURN(ports.inputs, Declared(config.input(), ports.has_batch_axis));
  ASSIGN_OR_RETURN(ports.outputs, Declared(config.output(), ports.has_batch_axis));
  RETURN_IF_ERROR(AddLabels(settings, ports.outputs));
  return ports;
}

absl::Status Ports::ToModel(const ServableSignature& servable, InferRequest& request) const {
  for (InferTensor& input : request.inputs) {
    const auto port = std::ranges::find(inputs, input.name, &ServedPort::name);
    if (port != inputs.end() && request.is_ensemble_step && !port->has_any_rank)
      input.shape = FitBatchAxis(input.shape, port->shape);
    if (port != inputs.end() && port->reshaped && !input.is_bytes())
      input.shape = Carry(input.shape, port->shape, *port->reshaped);
  }
  std::vector<RequestedOutput>& wanted = request.outputs;
  for (auto output = wanted.begin(); output != wanted.end(); ++output) {
    const auto aliased = std::ranges::find(outputs, output->name, &ServedPort::alias);
    if (aliased != outputs.end() && !output->name.empty())
      output->alias = std::exchange(output->name, aliased->name);
    if (std::ranges::count(outputs, output->name, &ServedPort::name) == 0 &&
        std::ranges::count(servable.added_outputs, output->name) == 0)
      return InvalidArgument("there is no output ", Quoted(output->name), "; the outputs are ",
                             QuotedNames(outputs), output_advice);
    if (std::ranges::count(wanted.begin(), output, output->name, &RequestedOutput::name) > 0)
      return InvalidArgument("output ", Quoted(output->name), " is asked for twice");
  }
  if (!wanted.empty()) return absl::OkStatus();
  for (const std::string& name : servable.default_outputs) wanted.push_back({name});
  if (!wanted.empty()) return absl::OkStatus();
  for (const ServedPort& port : outputs) wanted.push_back({port.name});
  return absl::OkStatus();
}

absl::Status Ports::FromModel(absl::Span<const RequestedOutput> wanted,
                              InferResponse& response) const {
  std::vector<InferTensor> computed = std::exchange(response.outputs, {});
  for (const auto& [name, count, alias] : wanted) {
    // From the back, since a host stage's output hides a model's output of the same name.
    const auto found =
        std::ranges::find(computed.rbegin(), computed.rend(), name, &InferTensor::name);
    if (found == computed.rend())
      return absl::InternalError(absl::StrCat("output ", Quoted(name), " was not computed"));
    InferTensor& output = response.outputs.emplace_back(std::move(*found));
    if (!alias.empty()) output.name = alias;
    const auto port = std::ranges::find(outputs, name, &ServedPort::name);
    if (port == outputs.end() || output.is_bytes()) continue;
    if (port->reshaped) output.shape = Carry(output.shape, *port->reshaped, port->shape);
    if (count == 0) continue;
    ASSIGN_OR_RETURN(Classes classes,
                     Classify(output.AsTensor(), has_batch_axis, count, port->labels));
    output = {output.name, InferTensor::kBytes, classes.shape};
    output.Adopt(std::move(classes.bytes));
  }
  return absl::OkStatus();
}

}  // namespace inferry
