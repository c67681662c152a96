#ifndef INFERRY_SERVER_DAEMON_H_
#define INFERRY_SERVER_DAEMON_H_

#include "absl/status/status.h"
#include "protos/config.pb.h"

namespace inferry {

void SetUpLogging(config::Config::LogLevel level);

// Serves until SIGTERM or SIGINT, answers what it has accepted, and returns. Call it from the main
// thread, before there is any other.
absl::Status RunDaemon(config::Config config);

}  // namespace inferry

#endif  // INFERRY_SERVER_DAEMON_H_
