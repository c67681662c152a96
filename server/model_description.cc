#include "server/model_description.h"

#include <chrono>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"

namespace inferry {
namespace {

template <typename Messages>
void AddMetadata(const Signature& signature, const std::vector<TensorSpec>& specs,
                 Messages& messages) {
  for (const TensorSpec& spec : specs) {
    auto& message = *messages.Add();
    message.set_name(spec.name);
    message.set_datatype(std::string(NameOf(spec.dtype)));
    for (const int64_t size : StackedShape(signature, spec.shape, kOpen)) message.add_shape(size);
  }
}

template <typename Messages>
void AddConfigs(const Signature& signature, const std::vector<TensorSpec>& specs,
                Messages& messages) {
  for (const TensorSpec& spec : specs) {
    auto& message = *messages.Add();
    message.set_name(spec.name);
    if (inference::DataType type{};
        inference::DataType_Parse(absl::StrCat("TYPE_", NameOf(spec.dtype)), &type))
      message.set_data_type(type);
    message.mutable_dims()->Add(spec.shape.begin() + (signature.batched ? 1 : 0), spec.shape.end());
  }
}

}  // namespace

inference::ModelMetadataResponse DescribeMetadata(const ServedModel& model) {
  inference::ModelMetadataResponse metadata;
  metadata.set_name(model.settings->name);
  metadata.add_versions(kModelVersion);
  metadata.set_platform(model.signature().format);
  AddMetadata(model.signature(), model.signature().inputs, *metadata.mutable_inputs());
  AddMetadata(model.signature(), model.signature().outputs, *metadata.mutable_outputs());
  return metadata;
}

inference::ModelConfig DescribeConfig(const ServedModel& model) {
  const Signature& signature = model.signature();
  inference::ModelConfig config;
  config.set_name(model.settings->name);
  config.set_platform(signature.format);
  config.set_backend("inferry");
  config.set_max_batch_size(static_cast<int>(model.max_batch_size()));
  AddConfigs(signature, signature.inputs, *config.mutable_input());
  AddConfigs(signature, signature.outputs, *config.mutable_output());
  for (inference::ModelInput& input : *config.mutable_input()) {
    // Image clients refuse an input without a format.
    if (input.dims_size() != 3) continue;
    const bool is_first = LooksChannelsFirst({1, input.dims(0), input.dims(1), input.dims(2)});
    if (const int64_t channels = input.dims(is_first ? 0 : 2); channels == 1 || channels == 3)
      input.set_format(is_first ? inference::ModelInput::FORMAT_NCHW
                                : inference::ModelInput::FORMAT_NHWC);
  }
  if (signature.batched) {
    const QueueOptions& queue = model.settings->queue;
    inference::ModelDynamicBatching& batching = *config.mutable_dynamic_batching();
    batching.set_max_queue_delay_microseconds(
        std::chrono::round<std::chrono::microseconds>(queue.max_delay).count());
    batching.set_default_priority_level(queue.default_priority);
    batching.mutable_default_queue_policy()->set_allow_timeout_override(true);
    batching.mutable_default_queue_policy()->set_max_queue_size(queue.max_items);
  }
  return config;
}

}  // namespace inferry
