#include "server/kserve/model_description.h"

#include <chrono>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/base/text.h"

namespace inferry::kserve {
namespace {

template <typename Messages>
void AddMetadata(const std::vector<ServedPort>& ports, Messages& messages) {
  for (const ServedPort& port : ports) {
    auto& message = *messages.Add();
    message.set_name(port.name);
    message.set_datatype(std::string(port.dtype ? NameOf(*port.dtype) : "BYTES"));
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
    if (inference::DataType type{}; inference::DataType_Parse(ConfigTypeOf(port.dtype), &type))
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

void Write(const Statistics::Sum& sum, inference::StatisticDuration* message) {
  message->set_count(sum.count);
  message->set_ns(sum.ns);
}

template <typename Message>
void WriteStages(const Statistics::Stages& stages, Message& message) {
  Write(stages.h2d, message.mutable_compute_input());
  Write(stages.compute, message.mutable_compute_infer());
  Write(stages.d2h, message.mutable_compute_output());
}

}  // namespace

inference::ModelMetadataResponse DescribeMetadata(const ServedModel& model) {
  inference::ModelMetadataResponse metadata;
  metadata.set_name(model.settings.name);
  metadata.set_platform(PlatformOf(model));
  AddMetadata(model.ports.inputs, *metadata.mutable_inputs());
  AddMetadata(model.ports.outputs, *metadata.mutable_outputs());
  return metadata;
}

inference::ModelConfig DescribeConfig(const ServedModel& model) {
  const bool batched = model.max_batch_size() > 0;
  inference::ModelConfig config = model.settings.triton.values;
  config.set_name(model.settings.name);
  config.set_platform(PlatformOf(model));
  if (config.backend().empty() && model.ensemble() == nullptr) config.set_backend("inferry");
  if (!config.has_version_policy())
    config.mutable_version_policy()->mutable_latest()->set_num_versions(1);
  config.set_max_batch_size(static_cast<int>(model.max_batch_size()));
  CompleteConfigs(model.ports.inputs, batched, *config.mutable_input());
  CompleteConfigs(model.ports.outputs, batched, *config.mutable_output());
  for (inference::ModelInput& input : *config.mutable_input()) {
    // Image clients refuse an input without a format.
    if (input.dims_size() != 3 || input.format() != inference::ModelInput::FORMAT_NONE) continue;
    const bool is_first = LooksChannelsFirst({1, input.dims(0), input.dims(1), input.dims(2)});
    if (const int64_t channels = input.dims(is_first ? 0 : 2); channels == 1 || channels == 3)
      input.set_format(is_first ? inference::ModelInput::FORMAT_NCHW
                                : inference::ModelInput::FORMAT_NHWC);
  }
  if (batched && model.ensemble() == nullptr) {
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

inference::ModelStatistics DescribeStatistics(const ServedModel& model) {
  const Statistics::Totals totals = model.metrics->statistics().Snapshot();
  inference::ModelStatistics message;
  message.set_name(model.settings.name);
  message.set_version(absl::StrCat(model.version));
  message.set_last_inference(totals.last_request_ms);
  message.set_inference_count(totals.items);
  message.set_execution_count(totals.batches);
  inference::InferStatistics& requests = *message.mutable_inference_stats();
  Write(totals.successes, requests.mutable_success());
  Write(totals.failures, requests.mutable_fail());
  Write(totals.queue, requests.mutable_queue());
  WriteStages(totals.requests, requests);
  // perf_analyzer reads these two without a check.
  Write({}, requests.mutable_cache_hit());
  Write({}, requests.mutable_cache_miss());
  for (const auto& [size, stages] : totals.by_batch_size) {
    inference::InferBatchStatistics& batches = *message.add_batch_stats();
    batches.set_batch_size(size);
    WriteStages(stages, batches);
  }
  return message;
}

}  // namespace inferry::kserve
