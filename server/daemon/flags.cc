#include "server/daemon/flags.h"

#include <algorithm>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/str_replace.h"
#include "engine/base/status_macros.h"
#include "server/base/text_file.h"
#include "server/config/config.h"
#include "server/config/keys.h"
#include "server/daemon/logging.h"

namespace inferry {
namespace {

using config::Config;
using google::protobuf::FieldDescriptor;
using google::protobuf::Reflection;
using google::protobuf::TextFormat;

constexpr double kWatchSeconds = 2;

absl::StatusOr<Config> ReadConfig(const std::string& path) {
  if (path.empty()) return Config();
  ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path));
  return ParseConfig(text, path);
}

// The flags that do not stand for one key each.
void AddRepositoryFlags(CLI::App& app, Config& flags) {
  const auto add_models = [&](const std::vector<std::string>& paths) {
    for (const std::string& path : paths) flags.add_model()->set_path(path);
  };
  app.add_option_function<std::vector<std::string>>("MODEL", add_models,
                                                    "Model files, or folders of them");
  app.add_option_function<std::vector<std::string>>(
         "--model-repository", add_models, "A folder of models, loose or in Triton's layout")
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
}

// The key's help, with its default.
std::string HelpOf(const FieldDescriptor* key) {
  std::string unset = key->options().GetExtension(config::unset);
  if (unset.empty() && !key->is_repeated() && key->type() != FieldDescriptor::TYPE_BOOL)
    TextFormat::PrintFieldValueToString(Config(), key, -1, &unset);
  absl::StrReplaceAll({{"\"", ""}}, &unset);
  return key->options().GetExtension(config::help) + (unset.empty() ? "" : " Default: " + unset);
}

template <typename T, auto Set>
CLI::Option* AddTypedFlag(CLI::App& app, const FieldDescriptor* key, Config& flags) {
  return app.add_option_function<T>(
      key->options().GetExtension(config::flag),
      [key, &flags](const T& value) { (Config::GetReflection()->*Set)(&flags, key, value); });
}

CLI::Option* AddFlag(CLI::App& app, const FieldDescriptor* key, Config& flags) {
  const std::string& name = key->options().GetExtension(config::flag);
  if (key->is_repeated()) {
    const auto append = [key, &flags](const std::vector<std::string>& entries) {
      for (const std::string& entry : entries)
        Config::GetReflection()->AddString(&flags, key, entry);
    };
    return app.add_option_function<std::vector<std::string>>(name, append)
        ->delimiter(key->options().GetExtension(config::is_list) ? ',' : '\0')
        ->allow_extra_args(false);
  }
  switch (key->type()) {
    case FieldDescriptor::TYPE_BOOL:
      return app.add_flag_callback(
          name, [=, &flags] { Config::GetReflection()->SetBool(&flags, key, true); });
    case FieldDescriptor::TYPE_INT32:
      return AddTypedFlag<int, &Reflection::SetInt32>(app, key, flags);
    case FieldDescriptor::TYPE_DOUBLE:
      return AddTypedFlag<double, &Reflection::SetDouble>(app, key, flags);
    case FieldDescriptor::TYPE_ENUM: {
      std::vector<std::string> names(key->enum_type()->value_count());
      for (int i = 0; i < std::ssize(names); ++i) names[i] = key->enum_type()->value(i)->name();
      const auto set = [key, &flags](const std::string& value) {
        TextFormat::ParseFieldValueFromString(value, key, &flags);
      };
      return app.add_option_function<std::string>(name, set)->check(CLI::IsMember(names));
    }
    default:
      return AddTypedFlag<std::string, &Reflection::SetString>(app, key, flags);
  }
}

// Each of these flags sets its key in `flags`.
void AddKeyFlags(CLI::App& app, Config& flags) {
  std::string group;
  for (const FieldDescriptor* key : KeysOf(flags)) {
    if (key->options().HasExtension(config::group))
      group = key->options().GetExtension(config::group);
    if (key->options().HasExtension(config::flag))
      AddFlag(app, key, flags)->description(HelpOf(key))->group(group);
  }
}

void Override(Config& config, const Config& flags) {
  std::vector<const FieldDescriptor*> given;
  Config::GetReflection()->ListFields(flags, &given);
  for (const FieldDescriptor* key : given) {
    if (key->options().GetExtension(config::is_list))
      Config::GetReflection()->ClearField(&config, key);
  }
  for (config::Model& model : *config.mutable_model()) {
    for (const FieldDescriptor* key : KeysOf(model)) {
      if (std::ranges::count(given, InheritedKey(key)) > 0)
        config::Model::GetReflection()->ClearField(&model, key);
    }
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
  AddRepositoryFlags(app, flags);
  AddKeyFlags(app, flags);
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
