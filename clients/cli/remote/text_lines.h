#ifndef INFERRY_CLIENTS_CLI_REMOTE_TEXT_LINES_H_
#define INFERRY_CLIENTS_CLI_REMOTE_TEXT_LINES_H_

#include "clients/cli/io/commands.h"
#include "clients/cli/remote/model_caller.h"

namespace inferry {

// Sends each line of the input files to a text model. A model of pairs gets the parts before and
// after the line's first tab.
absl::Status SendLines(const ModelCaller& model, const WorkOptions& options, bool json);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_REMOTE_TEXT_LINES_H_
