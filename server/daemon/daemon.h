#ifndef INFERRY_SERVER_DAEMON_DAEMON_H_
#define INFERRY_SERVER_DAEMON_DAEMON_H_

#include <filesystem>

#include "absl/status/status.h"
#include "protos/config.pb.h"

namespace inferry {

// Serves until SIGTERM or SIGINT, answers what it has accepted, and returns. Call it from the main
// thread, before there is any other. `config_path` is where `config` came from, or empty.
absl::Status RunDaemon(config::Config config, const std::filesystem::path& config_path);

}  // namespace inferry

#endif  // INFERRY_SERVER_DAEMON_DAEMON_H_
