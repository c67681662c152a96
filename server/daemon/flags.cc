#include "server/daemon/flags.h"

#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/str_replace.h"
#include "engine/base/status_macros.h"
#include "server/base/text_file.h"
#include "server/config/config.h"
#include "server/daemon/logging.h"

namespace inferry {
namespace {

using config::Config;

constexpr double kWatchSeconds = 2;

absl::StatusOr<Config> ReadConfig(const std::string& path) {
  if (path.empty()) return Config();
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path));
  return ParseConfig(text, path);
}

void AddRepositorySettings(CLI::App& app, Config& flags) {
  app.add_option_function<std::vector<std::string>>(
         "--model-repository",
         [&](const auto& paths) {
           for (const std::string& path : paths) flags.add_model()->set_path(path);
         },
         "A folder of models, loose or in Triton's layout")
      ->allow_extra_args(false);
  app.add_flag_callback(
      "--watch", [&] { flags.set_watch_seconds(kWatchSeconds); },
      "Follow changes to the models' files");
  const auto* period = app.add_option("--repository-poll-secs")
                           ->description("How often the mode poll looks (2)")
                           ->type_name("FLOAT")
                           ->check(CLI::PositiveNumber);
  app.add_option_function<std::string>(
         "--model-control-mode",
         [&flags, period](const std::string& mode) {
           flags.set_explicit_loading(mode == "explicit");
           if (mode == "poll")
             flags.set_watch_seconds(period->empty() ? kWatchSeconds : period->as<double>());
         },
         "As in Triton: poll is --watch, and explicit loads only on request (none)")
      ->check(CLI::IsMember({"none", "poll", "explicit"}));
  app.add_option_function<std::vector<std::string>>(
         "--load-model",
         [&](const auto& names) { flags.mutable_load_model()->Add(names.begin(), names.end()); },
         "A model to start with in the mode explicit, or *")
      ->allow_extra_args(false);
  app.add_option_function<int>(
      "--memory-budget-mb", [&](int value) { flags.set_memory_budget_mb(value); },
      "Memory for models on each device (from what is free)");
}

void AddSecuritySettings(CLI::App& app, Config& flags) {
  app.add_option_function<std::string>(
      "--tls-cert", [&](const auto& value) { flags.set_tls_cert(value); },
      "PEM certificate chain, for gRPC and HTTP");
  app.add_option_function<std::string>(
      "--tls-key", [&](const auto& value) { flags.set_tls_key(value); }, "Its private key");
  app.add_option_function<std::string>(
      "--tls-client-ca", [&](const auto& value) { flags.set_tls_client_ca(value); },
      "Clients need a certificate from one of these authorities");
  app.add_option_function<std::string>(
      "--token-file", [&](const auto& value) { flags.set_token_file(value); },
      "Clients need one of these bearer tokens");
  app.add_option_function<std::string>(
      "--admin-token-file", [&](const auto& value) { flags.set_admin_token_file(value); },
      "Tokens that may also load and unload");
  app.add_option_function<std::vector<std::string>>(
         "--allowed-hosts",
         [&](const auto& names) { flags.mutable_allowed_hosts()->Add(names.begin(), names.end()); },
         "With no tokens, other names for the Host and Origin headers, such as a proxy's")
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_flag_callback(
      "--allow-remote-control", [&] { flags.set_allow_remote_control(true); },
      "With no tokens, let remote clients load and unload");
}

// A flag for the key of an enum, which takes the names of its values.
void AddChoice(CLI::App& app, Config& flags, const std::string& key, const std::string& help) {
  const google::protobuf::FieldDescriptor* field = Config::descriptor()->FindFieldByName(key);
  std::vector<std::string> names(field->enum_type()->value_count());
  for (int i = 0; i < std::ssize(names); ++i) names[i] = field->enum_type()->value(i)->name();
  app.add_option_function<std::string>(
         "--" + absl::StrReplaceAll(key, {{"_", "-"}}),
         [&flags, field](const std::string& name) {
           Config::GetReflection()->SetEnum(&flags, field,
                                            field->enum_type()->FindValueByName(name));
         },
         help)
      ->check(CLI::IsMember(names));
}

void AddKernelSettings(CLI::App& app, Config& flags) {
  AddChoice(app, flags, "precision", "How weights and activations are stored (fp32)");
  AddChoice(app, flags, "storage", "Where activations lie on a device (auto)");
  AddChoice(app, flags, "family", "Kernels for CPUs, or for GPUs (auto)");
  app.add_option_function<int>(
      "--work-group-size", [&](int value) { flags.set_work_group_size(value); },
      "Work-items in a group of grid kernels (by the device)");
}

// Each flag sets the config key of the same meaning in `flags`.
void AddSettings(CLI::App& app, Config& flags) {
  app.add_option_function<std::vector<std::string>>(
      "MODEL",
      [&](const auto& paths) {
        for (const std::string& path : paths) flags.add_model()->set_path(path);
      },
      "Model files, or folders of them");
  app.add_option_function<std::string>(
      "--listen", [&](const auto& value) { flags.set_listen(value); },
      "Address to listen on (127.0.0.1)");
  app.add_option_function<int>(
      "--grpc-port", [&](int value) { flags.set_grpc_port(value); },
      "gRPC port (8001); 0 picks a free one");
  app.add_option_function<int>(
      "--http-port", [&](int value) { flags.set_http_port(value); },
      "HTTP port (8000); 0 picks a free one");
  app.add_option_function<int>(
      "--metrics-port", [&](int value) { flags.set_metrics_port(value); },
      "Prometheus port (8002); 0 picks a free one");
  app.add_option_function<std::string>(
      "--cache-dir", [&](const auto& value) { flags.set_cache_dir(value); },
      "Folder for compiled kernels (~/.cache/inferry)");
  app.add_option_function<std::vector<std::string>>(
         "--devices",
         [&](const auto& values) { flags.mutable_devices()->Add(values.begin(), values.end()); },
         "Numbers from `inferry devices`, or parts of names (each piece of hardware once)")
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_option_function<std::vector<std::string>>(
         "--require-devices",
         [&](const auto& values) {
           flags.mutable_required_devices()->Add(values.begin(), values.end());
         },
         "Fail the start unless these work, such as gpu or mali")
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_option_function<double>(
      "--shutdown-delay", [&](double value) { flags.set_shutdown_delay_seconds(value); },
      "Seconds to serve on after SIGTERM while reporting not ready (0)");
  app.add_option_function<int>(
      "--split-cpu", [&](int value) { flags.set_split_cpu(value); },
      "Make this many devices of the CPU (1)");
  app.add_option_function<int>(
      "--max-batch", [&](int value) { flags.set_max_batch_size(value); },
      "Most items in a batch (8); 0 turns batching off");
  app.add_option_function<double>(
      "--max-delay-ms", [&](double value) { flags.set_max_delay_ms(value); },
      "How long a batch may wait to fill, where that pays (0)");
  app.add_flag_callback(
      "--always-wait", [&] { flags.set_always_wait(true); },
      "Wait that long even where it does not pay");
  AddChoice(app, flags, "padding", "How requests of different sizes share a batch (exact)");
  app.add_option_function<int>(
      "--pad-multiple", [&](int value) { flags.set_pad_multiple(value); },
      "Pad open axes with zeros to a multiple of this (1)");
  AddChoice(app, flags, "transfer", "How tensors reach a device (auto)");
  app.add_option_function<std::string>(
      "--default-detector", [&](const auto& value) { flags.set_default_detector(value); },
      "The model for /v1/vision/detection (the first detector)");
  AddChoice(app, flags, "log_level", "The least that is logged (info)");
}

void Override(Config& config, const Config& flags) {
  if (!flags.devices().empty()) config.clear_devices();
  if (!flags.required_devices().empty()) config.clear_required_devices();
  if (!flags.allowed_hosts().empty()) config.clear_allowed_hosts();
  for (config::Model& model : *config.mutable_model()) {
    if (flags.has_max_batch_size()) model.clear_max_batch_size();
    if (flags.has_max_delay_ms()) model.clear_max_delay_ms();
    if (flags.has_always_wait()) model.clear_always_wait();
    if (flags.has_padding()) model.clear_padding();
    if (flags.has_pad_multiple()) model.clear_pad_multiple();
    if (flags.has_precision()) model.clear_precision();
    if (flags.has_storage()) model.clear_storage();
    if (flags.has_family()) model.clear_family();
    if (flags.has_work_group_size()) model.clear_work_group_size();
  }
  config.MergeFrom(flags);
}

int Complain(absl::string_view message, int exit_status) {
  ReportFatal(message);
  return exit_status;
}

}  // namespace

std::variant<Invocation, int> ParseCommandLine(int argc, char** argv) {
  CLI::App app("Serves TFLite and ONNX models from OpenCL devices to KServe and Triton clients.",
               "inferryd");
  app.set_version_flag("--version", "inferryd " INFERRY_VERSION);
  Invocation invocation;
  Config flags;
  app.add_option("--config", invocation.config_path, "Config file; flags override it");
  app.add_flag("--check-config", invocation.check_only, "Check the settings and exit");
  AddSettings(app, flags);
  AddKernelSettings(app, flags);
  AddRepositorySettings(app, flags);
  AddSecuritySettings(app, flags);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  const absl::StatusOr<Config> config = ReadConfig(invocation.config_path);
  if (!config.ok()) return Complain(config.status().message(), 1);
  invocation.config = *config;
  Override(invocation.config, flags);
  if (const absl::Status status = CheckConfig(invocation.config); !status.ok())
    return Complain(status.message(), 2);
  if (invocation.config.model().empty()) {
    return Complain(
        "there is no model to serve; name a model file or a folder, here or in a config file "
        "(see --help)",
        2);
  }
  return invocation;
}

}  // namespace inferry
