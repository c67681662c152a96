#ifndef INFERRY_SERVER_DAEMON_H_
#define INFERRY_SERVER_DAEMON_H_

#include "absl/status/status.h"
#include "protos/config.pb.h"

namespace inferry {

// Serves until SIGTERM or SIGINT, answers what it has accepted, and returns. Call it from the main
// thread, before there is any other.
absl::Status RunDaemon(const config::Config& config);

// Checks what can be checked without a port or a device, and lists the models on standard output.
absl::Status CheckDaemon(const config::Config& config);

}  // namespace inferry

#endif  // INFERRY_SERVER_DAEMON_H_
