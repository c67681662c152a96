#include "server/config.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "engine/core/status_macros.h"
#include "engine/core/text.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"

namespace inferry {
namespace {

using google::protobuf::TextFormat;

class FirstError final : public google::protobuf::io::ErrorCollector {
 public:
  void AddError(int line, int column, const std::string& message) override {
    if (text_.empty()) text_ = absl::StrCat(line + 1, ":", column + 1, ": ", Printable(message));
  }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

// Undoes what editors do to a file: a byte-order mark, other line ends. UTF-16 is refused.
absl::StatusOr<std::string> Normalize(absl::string_view text) {
  if (absl::StartsWith(text, "\xff\xfe") || absl::StartsWith(text, "\xfe\xff")) {
    return InvalidArgument("the file is UTF-16; save it as UTF-8");
  }
  absl::ConsumePrefix(&text, "\xef\xbb\xbf");
  return absl::StrReplaceAll(text, {{"\r\n", "\n"}, {"\r", "\n"}});
}

std::string Resolve(const std::string& path, const std::filesystem::path& folder) {
  const char* home = std::getenv("HOME");
  if (path.starts_with("~/") && home != nullptr) return home + path.substr(1);
  return path.empty() ? path : (folder / path).string();
}

absl::Status CheckRange(absl::string_view key, double value, double low, int high) {
  if (value >= low && value <= high) return absl::OkStatus();
  return InvalidArgument(key, " is ", value, "; it must be ", low, " to ", high);
}

// The model's own queue keys, or else the file's.
config::Model WithDefaults(const config::Model& model, const config::Config& config) {
  config::Model result;
  result.set_max_batch_size(config.max_batch_size());
  result.set_max_delay_ms(config.max_delay_ms());
  result.set_max_queue_items(config.max_queue_items());
  result.set_max_queue_mb(config.max_queue_mb());
  result.set_max_batch_mb(config.max_batch_mb());
  result.set_padding(config.padding());
  result.set_pad_multiple(config.pad_multiple());
  result.set_always_wait(config.always_wait());
  result.set_default_priority(config.default_priority());
  if (model.batch_sizes().empty()) *result.mutable_batch_sizes() = config.batch_sizes();
  result.MergeFrom(model);
  return result;
}

absl::Status CheckQueueKeys(const config::Model& model) {
  RETURN_IF_ERROR(CheckRange("max_batch_size", model.max_batch_size(), 0, 65536));
  RETURN_IF_ERROR(CheckRange("max_delay_ms", model.max_delay_ms(), 0, 60000));
  RETURN_IF_ERROR(CheckRange("max_queue_items", model.max_queue_items(), 1, 1000000));
  RETURN_IF_ERROR(CheckRange("max_batch_mb", model.max_batch_mb(), 1, 2047));
  RETURN_IF_ERROR(CheckRange("pad_multiple", model.pad_multiple(), 1, 65536));
  RETURN_IF_ERROR(CheckRange("default_priority", model.default_priority(), 1, 1000000));
  for (const int size : model.batch_sizes())
    RETURN_IF_ERROR(CheckRange("an entry of batch_sizes", size, 1, 65536));
  return CheckRange("max_queue_mb", model.max_queue_mb(), 1, 1000000);
}

QueueOptions QueueOptionsOf(const config::Model& model, const config::Config& config) {
  QueueOptions options = {.max_batch_items = std::max(model.max_batch_size(), 1),
                          .max_delay = FromSeconds(model.max_delay_ms() / 1000),
                          .always_wait = model.always_wait(),
                          .default_priority = static_cast<uint64_t>(model.default_priority()),
                          .max_items = model.max_queue_items(),
                          .max_bytes = int64_t{model.max_queue_mb()} << 20,
                          .max_batch_bytes = int64_t{model.max_batch_mb()} << 20,
                          .max_request_bytes = int64_t{config.max_request_mb()} << 20,
                          .padding = model.padding() == config::zeros ? PaddingMode::kZeros
                                     : model.padding() == config::off ? PaddingMode::kOff
                                                                      : PaddingMode::kExact,
                          .pad_multiple = model.pad_multiple(),
                          .batch_sizes = {model.batch_sizes().begin(), model.batch_sizes().end()}};
  std::ranges::sort(options.batch_sizes);
  return options;
}

absl::StatusOr<std::set<std::filesystem::path>> ModelFiles(const config::Model& model) {
  std::error_code error;
  if (!std::filesystem::is_directory(model.path(), error))
    return std::set<std::filesystem::path>{model.path()};
  if (model.has_name())
    return InvalidArgument("model ", Quoted(model.name()), " has the folder ", Quoted(model.path()),
                           " as its path; a name needs one file");
  std::set<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(model.path(), error)) {
    const std::string name = entry.path().filename();
    if (!name.starts_with(".") &&
        (absl::EndsWithIgnoreCase(name, ".tflite") || absl::EndsWithIgnoreCase(name, ".onnx")))
      files.insert(entry.path());
  }
  if (error) return InvalidArgument("cannot list ", Quoted(model.path()), ": ", error.message());
  if (files.empty())
    return InvalidArgument("the folder ", Quoted(model.path()), " holds no .tflite or .onnx file");
  return files;
}

}  // namespace

absl::StatusOr<config::Config> ParseConfig(absl::string_view text,
                                           const std::filesystem::path& file) {
  const std::string name = Printable(file.string());
  ASSIGN_OR_RETURN(const std::string normalized, Annotate(Normalize(text), name));
  config::Config config;
  FirstError error;
  TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  if (!parser.ParseFromString(normalized, &config)) return InvalidArgument(name, ":", error.text());
  for (config::Model& model : *config.mutable_model())
    model.set_path(Resolve(model.path(), file.parent_path()));
  if (config.has_cache_dir()) config.set_cache_dir(Resolve(config.cache_dir(), file.parent_path()));
  return config;
}

absl::Status CheckConfig(const config::Config& config) {
  RETURN_IF_ERROR(CheckRange("grpc_port", config.grpc_port(), 0, 65535));
  RETURN_IF_ERROR(CheckRange("metrics_port", config.metrics_port(), 0, 65535));
  if (config.grpc_port() != 0 && config.grpc_port() == config.metrics_port()) {
    return InvalidArgument("grpc_port and metrics_port are both ", config.grpc_port(),
                           "; they must differ");
  }
  RETURN_IF_ERROR(CheckRange("max_request_mb", config.max_request_mb(), 1, 2047));
  RETURN_IF_ERROR(CheckRange("shutdown_grace_seconds", config.shutdown_grace_seconds(), 0, 3600));
  if (GrpcBufferMb(config) < 2 * config.max_request_mb()) {
    return InvalidArgument("grpc_buffer_mb is ", config.grpc_buffer_mb(),
                           "; it must be at least twice max_request_mb, which is ",
                           config.max_request_mb());
  }
  RETURN_IF_ERROR(CheckRange("watchdog_seconds", config.watchdog_seconds(), 0.1, 86400));
  RETURN_IF_ERROR(CheckRange("load_limit_seconds", config.load_limit_seconds(), 0.1, 86400));
  RETURN_IF_ERROR(CheckRange("compile_limit_seconds", config.compile_limit_seconds(), 0.1, 86400));
  RETURN_IF_ERROR(CheckRange("restart_wait_seconds", config.restart_wait_seconds(), 0, 86400));
  RETURN_IF_ERROR(CheckRange("split_cpu", config.split_cpu(), 1, 1024));
  RETURN_IF_ERROR(CheckQueueKeys(WithDefaults({}, config)));
  for (const config::Model& model : config.model()) {
    if (model.path().empty()) return InvalidArgument("a model has no path");
    RETURN_IF_ERROR(Annotate(CheckQueueKeys(WithDefaults(model, config)),
                             absl::StrCat("model ", Quoted(model.path()))));
  }
  return absl::OkStatus();
}

int GrpcBufferMb(const config::Config& config) {
  return config.has_grpc_buffer_mb() ? config.grpc_buffer_mb()
                                     : std::max(2 * config.max_request_mb(), 512);
}

TimeLimits TimeLimitsOf(const config::Config& config) {
  return {.watchdog = FromSeconds(config.watchdog_seconds()),
          .load = FromSeconds(config.load_limit_seconds()),
          .compile = FromSeconds(config.compile_limit_seconds()),
          .restart_wait = FromSeconds(config.restart_wait_seconds())};
}

absl::StatusOr<std::vector<ModelSettings>> ListModels(const config::Config& config) {
  std::vector<ModelSettings> models;
  for (const config::Model& given : config.model()) {
    const config::Model model = WithDefaults(given, config);
    const QueueOptions queue = QueueOptionsOf(model, config);
    ASSIGN_OR_RETURN(const std::set<std::filesystem::path> files, ModelFiles(model));
    for (const std::filesystem::path& file : files) {
      const std::string name =
          Printable(model.name().empty() ? file.stem().string() : model.name());
      if (const auto twin = std::ranges::find(models, name, &ModelSettings::name);
          twin != models.end()) {
        return InvalidArgument(Quoted(twin->path.string()), " and ", Quoted(file.string()),
                               " would both be served as ", Quoted(name),
                               "; rename one, or give it a name in a config file");
      }
      models.push_back({name,
                        file,
                        model.max_batch_size() > 0,
                        queue,
                        {model.devices().begin(), model.devices().end()}});
    }
  }
  return models;
}

}  // namespace inferry
