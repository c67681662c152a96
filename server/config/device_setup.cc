#include "server/config/device_setup.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "engine/base/host_limits.h"
#include "engine/base/scratch_directory.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "engine/device/cache_pruning.h"
#include "scheduler/devices/driver_advice.h"
#include "scheduler/devices/worker_process.h"
#include "server/config/config.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

using config::Config;

// What is there already is used even if nothing can be added.
void PrepareCache(const std::filesystem::path& directory, uint64_t most_bytes) {
  constexpr uint64_t kLeastFreeBytes = 1 << 20;
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (!error && access(directory.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
  if (!error) {
    PruneCache(directory, most_bytes);
    if (std::filesystem::space(directory, error).available < kLeastFreeBytes)
      error = std::make_error_code(std::errc::no_space_on_device);
  }
  if (error) {
    spdlog::warn(
        "cannot write to the cache folder {}: {}; new models will be compiled at every start, "
        "unless --cache-dir names another",
        Quoted(directory.string()), error.message());
  }
}

// A step waits for all its threads, so those that a quota holds back would stall the others. Each
// worker heeds the quota, but the parts of a CPU must also share it.
void FitThreadsToQuota(int cpu_parts) {
  const std::optional<double> quota = CpuQuota();
  if (!quota || *quota >= static_cast<double>(UsableCores().size())) return;
  const int threads = std::max(static_cast<int>(*quota) / cpu_parts, 1);
  setenv("POCL_MAX_PTHREAD_COUNT", absl::StrCat(threads).c_str(), /*replace=*/0);
}

}  // namespace

absl::StatusOr<WorkerOptions> MakeWorkerOptions(const Config& config) {
  WorkerOptions options{
      .program = DefaultWorkerProgram(),
      .cache_bytes = static_cast<uint64_t>(config.cache_mb()) << 20,
      .transfer = config.transfer() == Config::map    ? TransferMode::kMap
                  : config.transfer() == Config::copy ? TransferMode::kCopy
                                                      : TransferMode::kAuto,
      .limits = TimeLimitsOf(config),
      .memory_budget = static_cast<uint64_t>(config.memory_budget_mb()) << 20,
      .residency = {config.load_on_demand(), FromSeconds(config.idle_unload_seconds())}};
  if (config.has_memory_limit_mb())
    options.memory = std::make_shared<MemoryLedger>(int64_t{config.memory_limit_mb()} << 20);
  if (config.cache_mb() > 0) {
    options.cache_directory = config.cache_dir().empty()
                                  ? DefaultCacheDirectory()
                                  : std::filesystem::path(config.cache_dir());
    PrepareCache(options.cache_directory, options.cache_bytes);
  }
  ASSIGN_OR_RETURN(options.scratch_directory, ScratchDirectory(options.cache_directory));
  return options;
}

absl::StatusOr<std::vector<DeviceSpec>> SetUpDevices(const Config& config,
                                                     const WorkerOptions& options, int cancel_fd) {
  FitThreadsToQuota(config.split_cpu());
  const std::vector named(config.devices().begin(), config.devices().end());
  const std::vector required(config.required_devices().begin(), config.required_devices().end());
  ASSIGN_OR_RETURN(const std::vector<DeviceSpec> found,
                   DiscoverDevicesAndAdvise(options, nullptr, cancel_fd));
  ASSIGN_OR_RETURN(const std::vector<DeviceSpec> chosen, ChooseDevices(found, named, required));
  const std::vector<DeviceStanding> standings = StandingsOf(found);
  for (const DeviceSpec& device : found) {
    if (const DeviceStanding& standing = standings[device.number];
        !standing.is_default && std::ranges::count(chosen, device.number, &DeviceSpec::number) == 0)
      spdlog::info("device {}, {}, {}, and is used only if devices names it", device.number,
                   Quoted(device.info.name), standing.remark);
  }
  if (!required.empty()) {
    ASSIGN_OR_RETURN(const std::vector<DeviceSpec> needed, ChooseDevices(found, required, {}));
    for (const DeviceSpec& device : needed) {
      RETURN_IF_ERROR(Annotate(
          CheckOpens(device, options, cancel_fd),
          absl::StrCat("the required device ", Quoted(device.info.name), " does not open")));
    }
  }
  return SplitCpus(chosen, config.split_cpu(), UsableCores());
}

}  // namespace inferry
