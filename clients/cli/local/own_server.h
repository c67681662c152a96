#ifndef INFERRY_CLIENTS_CLI_LOCAL_OWN_SERVER_H_
#define INFERRY_CLIENTS_CLI_LOCAL_OWN_SERVER_H_

#include <string>

#include "absl/status/statusor.h"
#include "clients/cli/io/commands.h"
#include "clients/cpp/inferry/client.h"

namespace inferry {

// The daemon's queue, scheduler and workers in this process, with no ports.
struct OwnServer {
  client::Client client;  // The server stops with its last copy.
  std::string model_name;
};

// Returns once the model is loaded. Call it while the process has one thread.
absl::StatusOr<OwnServer> StartOwnServer(const RunOptions& options);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_LOCAL_OWN_SERVER_H_
