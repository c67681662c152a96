#ifndef INFERRY_SERVER_CONFIG_MEMORY_LIMITS_H_
#define INFERRY_SERVER_CONFIG_MEMORY_LIMITS_H_

#include "protos/config.pb.h"

namespace inferry {

// Sets memory_limit_mb from the host and the cgroup, unless it is given. Then lowers each size that
// is not given to its share of that limit.
void ShareOutMemory(config::Config& config);

}  // namespace inferry

#endif  // INFERRY_SERVER_CONFIG_MEMORY_LIMITS_H_
