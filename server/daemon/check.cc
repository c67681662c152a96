#include "server/daemon/check.h"

#include <iostream>
#include <set>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engine/base/file.h"
#include "engine/base/model_format.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "scheduler/devices/discovery.h"
#include "server/base/labels.h"
#include "server/frontends/net/listen_address.h"
#include "server/frontends/security/access.h"
#include "server/model/ports.h"
#include "server/repository/catalog.h"

namespace inferry {
namespace {

absl::Status CheckFormat(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const UniqueFd file, OpenRegularFile(path));
  ASSIGN_OR_RETURN(const Mapping mapping, Mapping::ReadOnly(file.get()));
  const absl::Status status = DetectModelFormat(mapping.bytes()).status();
  const bool is_config = !status.ok() && path.extension() == ".textproto";
  return Annotate(
      is_config ? InvalidArgument("it is no model; a config file goes after --config") : status,
      Quoted(path.string()));
}

absl::Status CheckModel(const std::string& name, const FoundModel& found,
                        const config::Config& config) {
  ASSIGN_OR_RETURN(const ModelPlan plan, ModelPlan::Read(name, found, config, std::nullopt));
  const auto& [values, ignored, ensemble, is_given] = plan.settings.triton;
  for (const std::filesystem::path& file : {plan.settings.labels, plan.settings.photo_labels}) {
    if (!file.empty()) RETURN_IF_ERROR(ReadLabels(file).status());
  }
  for (const inference::ModelOutput& output : values.output()) {
    if (!output.label_filename().empty())
      RETURN_IF_ERROR(ReadLabels(plan.settings.folder / output.label_filename()).status());
  }
  if (ensemble) {
    RETURN_IF_ERROR(Ports::ForEnsemble(plan.settings).status());
    std::cout << "model " << name << ": an ensemble\n";
  }
  for (size_t i = 0; i < plan.wanted && !ensemble; ++i) {
    ASSIGN_OR_RETURN(const std::filesystem::path file, plan.versions[i].file);
    if (plan.settings.text == nullptr) RETURN_IF_ERROR(CheckFormat(file));
    std::cout << "model " << name << ": " << Printable(file.string()) << "\n";
  }
  if (!ignored.empty())
    std::cout << "model " << name << " ignores "
              << absl::StrJoin(std::set(ignored.begin(), ignored.end()), ", ") << "\n";
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckDaemon(const config::Config& config) {
  ASSIGN_OR_RETURN(const ListenAddress host, ListenAddress::Resolve(config.listen()));
  if (config.has_metrics_listen())
    RETURN_IF_ERROR(ListenAddress::Resolve(config.metrics_listen()).status());
  RETURN_IF_ERROR(
      SplitCpus({{.info = {.is_cpu = true}}}, config.split_cpu(), UsableCores()).status());
  Access access(config, host.IsLoopback());
  RETURN_IF_ERROR(access.Read());
  access.LogWarnings();

  const Catalog catalog = Catalog::Scan(config);
  RETURN_IF_ERROR(catalog.trouble);
  absl::Status first_failure;
  for (const auto& [name, found] : catalog.models) {
    const absl::Status status = CheckModel(name, found, config);
    if (!status.ok())
      std::cout << "model " << name << " is unavailable: " << status.message() << "\n";
    // A repository shared with Triton may hold models that only Triton runs.
    if (!absl::IsUnimplemented(status))
      first_failure.Update(Annotate(status, absl::StrCat("model ", Quoted(name))));
  }
  for (const std::string& name : config.load_model()) {
    if (name != "*" && !catalog.models.contains(name))
      first_failure.Update(InvalidArgument("load_model names ", Quoted(name),
                                           ", which the repository does not have"));
  }
  if (const std::string name = Printable(config.default_detector());
      !name.empty() && !catalog.models.contains(name))
    first_failure.Update(InvalidArgument("default_detector names ", Quoted(name),
                                         ", which the repository does not have"));
  RETURN_IF_ERROR(first_failure);
  std::cout << "the settings are valid\n";
  return absl::OkStatus();
}

}  // namespace inferry
