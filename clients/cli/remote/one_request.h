#ifndef INFERRY_CLIENTS_CLI_REMOTE_ONE_REQUEST_H_
#define INFERRY_CLIENTS_CLI_REMOTE_ONE_REQUEST_H_

#include "absl/status/status.h"
#include "clients/cli/io/commands.h"
#include "clients/cli/remote/model_caller.h"

namespace inferry {

// Whether the arguments are one file, or a .npy file for each of the model's inputs.
bool IsOneRequest(const ModelCaller& model, const WorkOptions& options);

// Prints the answer, and saves or draws it if that is asked for.
absl::Status SendOneRequest(const ModelCaller& model, const WorkOptions& options, bool json);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_REMOTE_ONE_REQUEST_H_
