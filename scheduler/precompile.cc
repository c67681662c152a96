#include "scheduler/precompile.h"

#include <chrono>
#include <filesystem>
#include <system_error>

#include "engine/core/status_macros.h"
#include "scheduler/ipc/messages.h"
#include "scheduler/worker_process.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

constexpr std::chrono::seconds kOpenLimit(60);
constexpr std::chrono::seconds kCompileLimit(1800);

absl::StatusOr<Signature> TryPrecompile(const HostedModel& model, const DeviceSpec& device,
                                        const WorkerOptions& options, int cancel_fd) {
  ASSIGN_OR_RETURN(const auto process, WorkerProcess::Start(options.program));
  worker::Command open = OpenCommand(device, options);
  open.mutable_open_device()->clear_cores();
  open.mutable_open_device()->set_low_priority(true);
  RETURN_IF_ERROR(process->Call(open, {}, kOpenLimit, cancel_fd).status());
  ASSIGN_OR_RETURN(const worker::Reply reply, process->Call(model.LoadCommand(), {model.file.get()},
                                                            kCompileLimit, cancel_fd));
  return FromMessage(reply.signature());
}

}  // namespace

absl::StatusOr<Signature> Precompile(const HostedModel& model, const DeviceSpec& device,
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
