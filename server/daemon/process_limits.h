#ifndef INFERRY_SERVER_DAEMON_PROCESS_LIMITS_H_
#define INFERRY_SERVER_DAEMON_PROCESS_LIMITS_H_

#include "absl/status/status.h"
#include "protos/config.pb.h"

namespace inferry {

// Lowers, with a warning, the settings that exceed the limits on open files and address space. Call
// while the process has one thread.
absl::Status FitToProcessLimits(config::Config& config);

}  // namespace inferry

#endif  // INFERRY_SERVER_DAEMON_PROCESS_LIMITS_H_
