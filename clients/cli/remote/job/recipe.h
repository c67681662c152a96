#ifndef INFERRY_CLIENTS_CLI_REMOTE_JOB_RECIPE_H_
#define INFERRY_CLIENTS_CLI_REMOTE_JOB_RECIPE_H_

#include <string>

#include "clients/cli/io/commands.h"
#include "clients/cli/remote/model_caller.h"

namespace inferry {

// A line that names what results depend on, beside their own input: the model and its labels,
// the flags, and the folders that their names start from.
std::string VisionConfigOf(const ModelCaller& model, const WorkOptions& options);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_REMOTE_JOB_RECIPE_H_
