#ifndef INFERRY_CLIENTS_CLI_REMOTE_JOB_SURVEY_H_
#define INFERRY_CLIENTS_CLI_REMOTE_JOB_SURVEY_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "clients/cli/io/commands.h"
#include "clients/cli/remote/result_format.h"

namespace inferry {

// Counts a job's inputs before it starts. It fails if there are none, or if a result would replace
// an input, another result, or a file in a folder that no job has written to.
absl::StatusOr<int64_t> Survey(const WorkOptions& options, const ResultFormat& format);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_REMOTE_JOB_SURVEY_H_
