#ifndef INFERRY_CLIENTS_CLI_REMOTE_JOB_RECIPE_H_
#define INFERRY_CLIENTS_CLI_REMOTE_JOB_RECIPE_H_

#include <string>

#include "clients/cli/io/commands.h"
#include "clients/cli/remote/model_caller.h"

namespace inferry {

// Returns one line that names all that results depend on besides their own input: the model, its
// labels, the flags, and the input folders that result names are relative to.
std::string RecipeOf(const ModelCaller& model, const WorkOptions& options);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_REMOTE_JOB_RECIPE_H_
