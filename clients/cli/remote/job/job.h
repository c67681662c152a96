#ifndef INFERRY_CLIENTS_CLI_REMOTE_JOB_JOB_H_
#define INFERRY_CLIENTS_CLI_REMOTE_JOB_JOB_H_

#include "absl/status/status.h"
#include "clients/cli/io/commands.h"
#include "clients/cli/remote/model_caller.h"

namespace inferry {

// Sends every input under the named folders and files to the model, and prints the totals. It
// fails if any file does, or if the server answers nothing for `wait_seconds`, and at least 30.
absl::Status RunJob(const ModelCaller& model, const WorkOptions& options, double wait_seconds,
                    bool json);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_REMOTE_JOB_JOB_H_
