#include "server/daemon/process_limits.h"

#include <malloc.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

using config::Config;

// For the program, its libraries and the stacks of its threads.
constexpr int64_t kReservedMegabytes = 256;
// For workers, models, metrics, and connections that are being refused.
constexpr rlim_t kReservedFiles = 512;
// gRPC aborts if it runs out of descriptors while starting.
constexpr rlim_t kLeastFiles = 128;

absl::Status FitConnectionsToFileLimit(Config& config) {
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_max < kLeastFiles) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the process may have only ", limit.rlim_max, " open files, and needs ",
                     kLeastFiles, "; raise the hard limit, as with ulimit -n or LimitNOFILE"));
  }
  const rlim_t room = (limit.rlim_max - std::min(kReservedFiles, limit.rlim_max / 4 * 3)) / 2;
  if (room >= static_cast<rlim_t>(config.max_connections())) return absl::OkStatus();
  spdlog::warn("max_connections is lowered to {}, as the process may have only {} open files", room,
               limit.rlim_max);
  config.set_max_connections(static_cast<int>(room));
  return absl::OkStatus();
}

// gRPC aborts when an allocation fails, so requests must be refused before that.
void FitRequestsToAddressSpace(Config& config) {
  rlimit limit = {};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return;
  mallopt(M_ARENA_MAX, 1);  // Each further arena reserves 64 MiB.
  // A quarter each for buffers and queues. The rest is for slots and copies of answers.
  const auto megabytes = static_cast<int64_t>(limit.rlim_cur >> 20);
  const auto quarter =
      static_cast<int>(std::clamp<int64_t>((megabytes - kReservedMegabytes) / 4, 8, 1 << 20));
  const int request = std::min(config.max_request_mb(), quarter / 2);
  if (request == config.max_request_mb() && quarter >= config.max_queue_mb()) return;
  const auto within = [&](int given) { return given == 0 ? quarter : std::min(given, quarter); };
  config.set_max_request_mb(request);
  config.set_max_batch_mb(std::min(config.max_batch_mb(), request));
  config.set_max_queue_mb(within(config.max_queue_mb()));
  config.set_grpc_buffer_mb(within(config.grpc_buffer_mb()));
  config.set_http_buffer_mb(within(config.http_buffer_mb()));
  spdlog::warn(
      "max_request_mb is lowered to {}, and the queues and buffers to {} MiB, as the process may "
      "have only {} MiB of address space",
      request, quarter, megabytes);
}

}  // namespace

absl::Status FitToProcessLimits(Config& config) {
  FitRequestsToAddressSpace(config);
  return FitConnectionsToFileLimit(config);
}

}  // namespace inferry
