#ifndef INFERRY_CLIENTS_CLI_REMOTE_CONNECTION_H_
#define INFERRY_CLIENTS_CLI_REMOTE_CONNECTION_H_

#include <functional>

#include "absl/status/statusor.h"
#include "clients/cli/io/commands.h"
#include "clients/cli/io/json.h"
#include "clients/cpp/inferry/client.h"

namespace inferry {

// A client for the daemon that the flags name.
absl::StatusOr<client::Client> Connect(const ConnectionOptions& options);

// Whether waiting may help. A model is unknown until the daemon has seen its file.
inline bool MayComeUp(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsNotFound(status);
}

// Makes a cheap first call with a short deadline. An error names the flag that may help.
absl::Status CallFirst(const std::function<absl::Status(const client::CallOptions&)>& call);

// The body of GET /status.
absl::StatusOr<Json> FetchStatus(const client::Client& client);

// Repeats `attempt` for up to `seconds` while the daemon or the model may yet come up. Gives up
// sooner if the daemon answers and has loaded nothing for 10 s.
absl::Status WaitForModel(const client::Client& client,
                          const std::function<absl::Status()>& attempt, double seconds);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_REMOTE_CONNECTION_H_
