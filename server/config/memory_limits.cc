#include "server/config/memory_limits.h"

#include <algorithm>
#include <cstdint>

#include "engine/base/host_limits.h"

namespace inferry {

void ShareOutMemory(config::Config& config) {
  if (!config.has_memory_limit_mb()) {
    const uint64_t free_mb = FreeHostMemory() >> 20;
    config.set_memory_limit_mb(
        static_cast<int>(std::clamp<uint64_t>(free_mb / 10 * 9, 128, 100'000'000)));
  }
  const int limit = config.memory_limit_mb();
  if (!config.has_max_request_mb())
    config.set_max_request_mb(std::min(config.max_request_mb(), limit / 24));
  if (!config.has_max_batch_mb())
    config.set_max_batch_mb(std::min(config.max_batch_mb(), limit / 48));
  if (!config.has_max_queue_mb())
    config.set_max_queue_mb(std::min(config.max_queue_mb(), limit / 4));
  const int buffer = std::max(2 * config.max_request_mb(), std::min(512, limit / 12));
  if (config.grpc_buffer_mb() == 0) config.set_grpc_buffer_mb(buffer);
  if (config.http_buffer_mb() == 0) config.set_http_buffer_mb(buffer);
}

}  // namespace inferry
