#include "server/kserve/model_description.h"

#include <chrono>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/base/text.h"

namespace inferry {
namespace {

template <typename Messages>
void AddMetadata(const std::vector<ServedPort>& ports, Messages& messages) {
  for (const ServedPort& port : ports) {
    auto& message = *messages.Add();
    message.set_name(port.name);
    message.set_datatype(std::string(NameOf(port.dtype)));
    message.mutable_shape()->Add(port.shape.begin(), port.shape.end());
  }
}

// The first of `messages` may be there already, from the user's config.
template <typename Messages>
void CompleteConfigs(const std::vector<ServedPort>& ports, bool batched, Messages& messages) {
  for (int i = 0; i < std::ssize(ports); ++i) {
    const ServedPort& port = ports[i];
    auto& message = i < messages.size() ? messages[i] : *messages.Add();
    message.set_name(port.name);
    if (inference::DataType type{};
        inference::DataType_Parse(absl::StrCat("TYPE_", NameOf(port.dtype)), &type))
      message.set_data_type(type);
    message.mutable_dims()->Assign(port.shape.begin() + (batched ? 1 : 0), port.shape.end());
    if (port.reshaped)
      message.mutable_reshape()->mutable_shape()->Assign(port.reshaped->begin() + (batched ? 1 : 0),
                                                         port.reshaped->end());
  }
}

std::string PlatformOf(const ServedModel& model) {
  const std::string& configured = model.settings.triton.values.platform();
  return configured.empty() ? model.signature().format : Printable(configured);
}

}  // namespace

inference::ModelMetadataResponse DescribeMetadata(const ServedModel& model) {
  inference::ModelMetadataResponse metadata;
  metadata.set_name(model.settings.name);
  metadata.set_platform(PlatformOf(model));
  AddMetadata(model.inputs, *metadata.mutable_inputs());
  AddMetadata(model.outputs, *metadata.mutable_outputs());
  return metadata;
}

inference::ModelConfig DescribeConfig(const ServedModel& model) {
  const bool batched = model.signature().batched;
  inference::ModelConfig config = model.settings.triton.values;
  config.set_name(model.settings.name);
  config.set_platform(PlatformOf(model));
  if (config.backend().empty()) config.set_backend("inferry");
  if (!config.has_version_policy())
    config.mutable_version_policy()->mutable_latest()->set_num_versions(1);
  config.set_max_batch_size(static_cast<int>(model.max_batch_size()));
  CompleteConfigs(model.inputs, batched, *config.mutable_input());
  CompleteConfigs(model.outputs, batched, *config.mutable_output());
  for (inference::ModelInput& input : *config.mutable_input()) {
    // Image clients refuse an input without a format.
    if (input.dims_size() != 3 || input.format() != inference::ModelInput::FORMAT_NONE) continue;
    const bool is_first = LooksChannelsFirst({1, input.dims(0), input.dims(1), input.dims(2)});
    if (const int64_t channels = input.dims(is_first ? 0 : 2); channels == 1 || channels == 3)
      input.set_format(is_first ? inference::ModelInput::FORMAT_NCHW
                                : inference::ModelInput::FORMAT_NHWC);
  }
  if (batched) {
    const QueueOptions& queue = model.settings.queue;
    inference::ModelDynamicBatching& batching = *config.mutable_dynamic_batching();
    batching.set_max_queue_delay_microseconds(
        std::chrono::round<std::chrono::microseconds>(queue.max_delay).count());
    batching.set_default_priority_level(queue.default_priority);
    if (!model.settings.triton.is_given)
      batching.mutable_default_queue_policy()->set_allow_timeout_override(true);
    if (queue.max_requests == 0)
      batching.mutable_default_queue_policy()->set_max_queue_size(queue.max_items);
  }
  return config;
}

}  // namespace inferry
