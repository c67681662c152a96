#ifndef INFERRY_SERVER_DAEMON_CHECK_H_
#define INFERRY_SERVER_DAEMON_CHECK_H_

#include "absl/status/status.h"
#include "protos/config.pb.h"

namespace inferry {

// Checks what can be checked without a port or a device, and lists the models on standard output.
absl::Status CheckDaemon(const config::Config& config);

}  // namespace inferry

#endif  // INFERRY_SERVER_DAEMON_CHECK_H_
