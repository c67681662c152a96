#include "server/repository/served_model.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "server/base/labels.h"

namespace inferry {
namespace {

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
  const std::string type = absl::StrCat("TYPE_", NameOf(port.dtype));
  if (listed.data_type() != inference::TYPE_INVALID && DataType_Name(listed.data_type()) != type)
    return InvalidArgument("the config has ", DataType_Name(listed.data_type()),
                           " and the model has ", type);
  if (listed.dims().empty()) return absl::OkStatus();

  Shape outer(listed.dims().begin(), listed.dims().end());
  Shape inner = listed.has_reshape()
                    ? Shape(listed.reshape().shape().begin(), listed.reshape().shape().end())
                    : outer;
  // A config cannot say "no axes".
  const bool is_scalar =
      Rank(port.shape) == (config.max_batch_size() > 0 ? 1 : 0) && outer == Shape{1};
  if (is_scalar) inner.clear();
  // Triton infers a batch that the config does not mention.
  if (config.max_batch_size() > 0 ||
      (!config.has_max_batch_size() && inner.size() + 1 == port.shape.size())) {
    outer.insert(outer.begin(), kDynamic);
    inner.insert(inner.begin(), kDynamic);
  }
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
absl::StatusOr<std::vector<ServedPort>> Arrange(const char* kind, const ServedModel& model,
                                                const std::vector<TensorSpec>& specs,
                                                const Listed& listed) {
  std::vector<ServedPort> ports;
  ports.reserve(specs.size());
  for (const TensorSpec& spec : specs)
    ports.push_back({ports.size(), spec.name, spec.dtype,
                     StackedShape(model.signature(), spec.shape, kDynamic)});
  auto next = ports.begin();
  for (const auto& entry : listed) {
    const auto port = std::ranges::find(ports, entry.name(), &ServedPort::name);
    const std::string what = absl::StrCat(kind, " ", Quoted(entry.name()));
    if (port == ports.end())
      return InvalidArgument("the config has the ", what, " and the model has ",
                             QuotedNames(specs));
    if (port < next) return InvalidArgument("the config has the ", what, " twice");
    RETURN_IF_ERROR(Annotate(Narrow(entry, model.settings.triton.values, *port), what));
    std::rotate(next++, port, port + 1);
  }
  return ports;
}

}  // namespace

Shape ServedPort::ToModel(const Shape& given) const {
  return reshaped ? Carry(given, shape, *reshaped) : given;
}

Shape ServedPort::FromModel(const Shape& computed) const {
  return reshaped ? Carry(computed, *reshaped, shape) : computed;
}

absl::Status ServedModel::ArrangePorts() {
  const inference::ModelConfig& config = settings.triton.values;
  ASSIGN_OR_RETURN(inputs, Arrange("input", *this, signature().inputs, config.input()));
  ASSIGN_OR_RETURN(outputs, Arrange("output", *this, signature().outputs, config.output()));
  if (config.output_size() > 0) outputs.resize(config.output_size());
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

void ServedModel::PrepareForPhotos() {
  absl::StatusOr<std::vector<std::string>> labels = std::vector<std::string>();
  const auto labelled =
      std::ranges::find_if(outputs, [](const ServedPort& port) { return !port.labels.empty(); });
  if (labelled != outputs.end()) {
    labels = labelled->labels;
  } else if (!settings.photo_labels.empty()) {
    labels = ReadLabels(settings.photo_labels);
  }
  photo = VisionConfig::Make(signature(), hosted->metadata, settings.photo,
                             labels.value_or(std::vector<std::string>()));
  if (!labels.ok()) photo.decoding = absl::FailedPreconditionError(labels.status().message());
}

}  // namespace inferry
