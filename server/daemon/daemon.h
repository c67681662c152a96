#ifndef INFERRY_SERVER_DAEMON_DAEMON_H_
#define INFERRY_SERVER_DAEMON_DAEMON_H_

#include <filesystem>

#include "absl/status/status.h"
#include "protos/config.pb.h"

namespace inferry {

// Serves until SIGTERM or SIGINT, finishes the accepted requests, and returns. Call from the main
// thread, before starting any other. `config_path` is the source of `config`, or empty.
absl::Status RunDaemon(config::Config config, const std::filesystem::path& config_path);

}  // namespace inferry

#endif  // INFERRY_SERVER_DAEMON_DAEMON_H_
