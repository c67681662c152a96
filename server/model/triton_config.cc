#include "server/model/triton_config.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/base/file.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "google/protobuf/util/json_util.h"
#include "nlohmann/json.hpp"
#include "server/base/text_file.h"

namespace inferry {
namespace {

struct ForeignKind {
  absl::string_view backend;
  absl::string_view platform;
  absl::string_view extension;
  const char* what;
};

constexpr ForeignKind kForeignKinds[] = {
    {"python", "", ".py", "a model of the Python back end"},
    {"tensorrt", "tensorrt_plan", ".plan", "a TensorRT plan"},
    {"pytorch", "pytorch_libtorch", ".pt", "a PyTorch model"},
    {"tensorflow", "tensorflow_savedmodel", ".savedmodel", "a TensorFlow model"},
    {"tensorflow", "tensorflow_graphdef", ".graphdef", "a TensorFlow model"},
    {"", "", ".xml", "an OpenVINO model"},
};

// These take ONNX or TFLite files.
constexpr absl::string_view kBackends[] = {
    "", "inferry", "onnxruntime", "openvino", "armnn_tflite", "tflite", "tensorflowlite"};

constexpr char kEnsemblePlatform[] = "ensemble";

absl::Status Foreign(absl::string_view what) {
  return absl::UnimplementedError(
      absl::StrCat("it is ", what, ", and Inferry runs only ONNX and TFLite files"));
}

bool Has(const std::vector<std::string>& keys, const char* key) {
  return std::ranges::find(keys, key) != keys.end();
}

absl::Status CheckKind(const TritonConfig& config) {
  const std::string& backend = config.values.backend();
  const std::string& platform = config.values.platform();
  for (const ForeignKind& kind : kForeignKinds) {
    if ((!backend.empty() && backend == kind.backend) ||
        (!platform.empty() && platform == kind.platform))
      return Foreign(kind.what);
  }
  if (std::ranges::count(kBackends, backend) == 0)
    return Foreign(absl::StrCat("a model of the back end ", Quoted(backend)));
  if (Has(config.ignored, "sequence_batching"))
    return absl::UnimplementedError(
        "it has sequence_batching, and Inferry keeps no state between requests");
  return absl::OkStatus();
}

absl::StatusOr<EnsembleGraph> ReadEnsemble(const TritonConfig& config) {
  ASSIGN_OR_RETURN(EnsembleGraph graph, EnsembleGraph::Create(config.values));
  if (config.values.platform() != kEnsemblePlatform || !config.values.backend().empty())
    return InvalidArgument("ensemble_scheduling needs platform: \"ensemble\", and no backend");
  for (const char* key : {"instance_group", "optimization", "model_warmup"}) {
    if (Has(config.ignored, key))
      return InvalidArgument("an ensemble takes no ", key, "; set it in its members");
  }
  return graph;
}

// A client may send the config, so a name in it must not lead out of the model's folder.
absl::Status CheckFileName(const char* key, const std::string& name) {
  const std::filesystem::path path = name;
  if (path.is_relative() && std::ranges::count(path, "..") == 0 && Printable(name) == name)
    return absl::OkStatus();
  return InvalidArgument(key, " is ", Quoted(name), "; it must name a file in the model's folder");
}

absl::StatusOr<TritonConfig> Checked(TritonConfig config) {
  RETURN_IF_ERROR(CheckKind(config));
  config.is_given = true;
  const inference::ModelConfig& values = config.values;
  if (values.has_ensemble_scheduling() || values.platform() == kEnsemblePlatform) {
    // The text format lets any bytes into a name, and clients refuse a message that has them.
    if (const google::protobuf::LogSilencer quiet;
        !inference::ModelConfig().ParseFromString(values.SerializeAsString()))
      return InvalidArgument("a name in the ensemble is not UTF-8; save the file as UTF-8");
    ASSIGN_OR_RETURN(config.ensemble, ReadEnsemble(config));
  }
  RETURN_IF_ERROR(CheckFileName("default_model_filename", values.default_model_filename()));
  for (const inference::ModelOutput& output : values.output())
    RETURN_IF_ERROR(CheckFileName("label_filename", output.label_filename()));
  if (values.max_batch_size() < 0 || values.max_batch_size() > 65536)
    return InvalidArgument("max_batch_size is ", values.max_batch_size(),
                           "; it must be 0 to 65536");
  // The text format lets any bytes into a string, and clients refuse a message that has them.
  for (const auto& [key, value] : values.parameters()) {
    if (!google::protobuf::internal::IsStructurallyValidUTF8(key + value.string_value() +
                                                             values.platform()))
      return InvalidArgument("the parameter ", Quoted(key),
                             " is not UTF-8; save the file as UTF-8");
  }
  if (values.dynamic_batching().default_queue_policy().timeout_action() ==
      inference::ModelQueuePolicy::DELAY) {
    config.values.mutable_dynamic_batching()
        ->mutable_default_queue_policy()
        ->clear_default_timeout_microseconds();
    config.ignored.emplace_back("dynamic_batching.default_queue_policy.timeout_action");
  }
  return config;
}

void ListUnknownKeys(const nlohmann::json& object, const google::protobuf::Descriptor& message,
                     const std::string& path, std::vector<std::string>& unknown) {
  if (!object.is_object()) return;
  for (const auto& [key, value] : object.items()) {
    const auto* field = message.FindFieldByName(key);
    if (field == nullptr) field = message.FindFieldByCamelcaseName(key);
    if (field == nullptr) unknown.push_back(path + key);
    if (field == nullptr || field->message_type() == nullptr || field->is_map()) continue;
    const std::string inner = path + field->name() + ".";
    ListUnknownKeys(value, *field->message_type(), inner, unknown);
    if (!value.is_array()) continue;
    for (const nlohmann::json& element : value)
      ListUnknownKeys(element, *field->message_type(), inner, unknown);
  }
}

}  // namespace

absl::StatusOr<TritonConfig> TritonConfig::FromFile(const std::filesystem::path& file) {
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(file));
  TritonConfig config;
  RETURN_IF_ERROR(ParseTextProto(text, file, config.values, {.unknown_keys = &config.ignored}));
  return Checked(std::move(config));
}

absl::StatusOr<TritonConfig> TritonConfig::FromJson(const std::string& json) {
  TritonConfig config;
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  if (const auto status =
          google::protobuf::util::JsonStringToMessage(json, &config.values, options);
      !status.ok())
    return InvalidArgument("the parameter \"config\" is not a model's config in JSON: ",
                           Quoted(status.message().ToString()));
  ListUnknownKeys(nlohmann::json::parse(json, nullptr, false),
                  *inference::ModelConfig::descriptor(), "", config.ignored);
  return Checked(std::move(config));
}

void TritonConfig::Apply(bool& allow_batching, QueueOptions& queue) const {
  // As in Triton, a config that lists no tensors leaves the batch to the model.
  if (values.has_max_batch_size() || values.input_size() + values.output_size() > 0) {
    allow_batching = values.max_batch_size() > 0;
    queue.splits_requests = false;
    // The queue holds as many full batches as before.
    queue.max_items = std::max(queue.max_items,
                               queue.max_items * values.max_batch_size() / queue.max_batch_items);
    queue.max_batch_items = std::max(values.max_batch_size(), 1);
  }
  const inference::ModelDynamicBatching& batching = values.dynamic_batching();
  if (const uint64_t delay = batching.max_queue_delay_microseconds(); delay > 0) {
    queue.max_delay = FromSeconds(static_cast<double>(delay) / 1e6);
    // Triton stops waiting at a preferred size, so waiting for a full batch would be slower.
    queue.always_wait = !Has(ignored, "dynamic_batching.preferred_batch_size");
  }
  if (batching.default_priority_level() > 0) {
    queue.priority_shift =
        static_cast<int64_t>(queue.default_priority - batching.default_priority_level());
    queue.default_priority = batching.default_priority_level();
  }
  queue.max_requests = batching.default_queue_policy().max_queue_size();
  queue.max_items =
      std::max(queue.max_items, static_cast<int64_t>(queue.max_requests) * queue.max_batch_items);
}

void TritonConfig::Apply(InferRequest& request) const {
  const inference::ModelDynamicBatching& batching = values.dynamic_batching();
  if (batching.priority_levels() > 0 && request.urgency.priority > batching.priority_levels())
    request.urgency.priority = 0;
  uint64_t microseconds = request.timeout_us;
  // As in Triton, whose clients may send a timeout that has never had an effect.
  if (const inference::ModelQueuePolicy& policy = batching.default_queue_policy();
      is_given && (!policy.allow_timeout_override() || microseconds == 0 ||
                   microseconds > policy.default_timeout_microseconds()))
    microseconds = policy.default_timeout_microseconds();
  if (microseconds > 0)
    request.urgency.start_by =
        request.arrived + FromSeconds(static_cast<double>(microseconds) / 1e6);
}

absl::Status CheckFileKind(const std::filesystem::path& file) {
  for (const ForeignKind& kind : kForeignKinds) {
    if (!kind.extension.empty() && file.extension().string() == kind.extension)
      return Foreign(kind.what);
  }
  return absl::OkStatus();
}

}  // namespace inferry
