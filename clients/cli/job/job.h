#ifndef INFERRY_CLIENTS_CLI_JOB_JOB_H_
#define INFERRY_CLIENTS_CLI_JOB_JOB_H_

#include <chrono>
#include <string>

#include "absl/status/status.h"
#include "clients/cli/commands.h"
#include "clients/cli/model_caller.h"
#include "scheduler/clock.h"

namespace inferry {

struct JobSettings {
  Duration patience = std::chrono::seconds(30);  // With a server that answers nothing.
  std::string variant;  // The server's flags that change results, for --resume to compare.
};

// Sends every input under the named folders and files to the model, and prints the totals. It
// fails if any file does.
absl::Status RunJob(const ModelCaller& model, const WorkOptions& options,
                    const JobSettings& settings, bool json);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_JOB_JOB_H_
