#ifndef INFERRY_CLIENTS_CLI_CONNECTION_H_
#define INFERRY_CLIENTS_CLI_CONNECTION_H_

#include <functional>

#include "absl/status/statusor.h"
#include "clients/cli/commands.h"
#include "clients/cpp/inferry/client.h"

namespace inferry {

// A client for the daemon that the flags name.
absl::StatusOr<client::Client> Connect(const ConnectionOptions& options);

// Whether waiting may help. A model is unknown until the daemon has seen its file.
inline bool MayComeUp(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsNotFound(status);
}

// Makes a first, light call, and repeats it for `wait_seconds` while that holds. An error
// says which flag may help.
absl::Status CallFirst(const std::function<absl::Status(const client::CallOptions&)>& call,
                       double wait_seconds);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_CONNECTION_H_
