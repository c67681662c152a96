#include "scheduler/precompile.h"

#include <chrono>
#include <filesystem>
#include <system_error>

#include "engine/core/model_folder.h"
#include "engine/core/status_macros.h"
#include "scheduler/ipc/messages.h"
#include "scheduler/ipc/shared_memory.h"
#include "scheduler/worker_process.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

constexpr std::chrono::seconds kOpenLimit(60);
absl::Status CopyExternalFiles(const worker::Reply& reply, HostedModel& model) {
  ASSIGN_OR_RETURN(SealedCopier copier, SealedCopier::Create());
  std::vector<worker::ExternalFile> files;
  for (const std::string& name : reply.wanted_files()) {
    ASSIGN_OR_RETURN(const UniqueFd source, OpenBesideModel(model.origin, name));
    worker::ExternalFile& file = files.emplace_back();
    file.set_name(name);
    file.set_offset(copier.size());
    RETURN_IF_ERROR(Annotate(copier.Append(source), "the model's external data"));
    file.set_size(copier.size() - file.offset());
  }
  ASSIGN_OR_RETURN(model.external_data, std::move(copier).Seal());
  model.external_files = std::move(files);
  return absl::OkStatus();
}

absl::StatusOr<Signature> TryPrecompile(HostedModel& model, const DeviceSpec& device,
                                        const WorkerOptions& options, int cancel_fd) {
  ASSIGN_OR_RETURN(const auto process, WorkerProcess::Start(options.program));
  worker::Command open = OpenCommand(device, options);
  open.mutable_open_device()->clear_cores();
  open.mutable_open_device()->set_low_priority(true);
  RETURN_IF_ERROR(process->Call(open, {}, kOpenLimit, cancel_fd).status());
  const auto load = [&] {
    return process->Call(model.LoadCommand(), model.LoadFds(), kLoadLimit, cancel_fd);
  };
  ASSIGN_OR_RETURN(worker::Reply reply, load());
  if (!reply.wanted_files().empty()) {
    RETURN_IF_ERROR(CopyExternalFiles(reply, model));
    ASSIGN_OR_RETURN(reply, load());
  }
  return FromMessage(reply.signature());
}

}  // namespace

absl::StatusOr<Signature> Precompile(HostedModel& model, const DeviceSpec& device,
                                     const WorkerOptions& options, int cancel_fd) {
  absl::StatusOr<Signature> signature = TryPrecompile(model, device, options, cancel_fd);
  if (!absl::IsAborted(signature.status()) || options.cache_directory.empty()) return signature;

  spdlog::warn("compiling {}: {}; trying again without the drivers' cache", model.name,
               std::string(signature.status().message()));
  DiscardDriverCache(options);
  return TryPrecompile(model, device, options, cancel_fd);
}

void DiscardDriverCache(const WorkerOptions& options) {
  std::error_code ignored;
  if (!options.cache_directory.empty())
    std::filesystem::remove_all(DriverCacheDirectory(options.cache_directory), ignored);
}

}  // namespace inferry
