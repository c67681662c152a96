#ifndef INFERRY_CLIENTS_CLI_FLAGS_H_
#define INFERRY_CLIENTS_CLI_FLAGS_H_

#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "clients/cli/io/commands.h"

namespace inferry {

// A range check for floats. CLI11's own lets NaN through.
CLI::Validator Between(double low, double high);

// Each adds the flags that fill in its second argument, which must outlive the parsing.
CLI::Option* AddShapeOption(CLI::App& command, std::vector<std::string>& shapes);
void AddMemoryOptions(CLI::App& command, KernelOptions& options);
void AddLocalOptions(CLI::App& command, LocalOptions& options);
void AddConnectionOptions(CLI::App& command, ConnectionOptions& options);
void AddVerifyOptions(CLI::App& command, VerifyOptions& options);
void AddInferOptions(CLI::App& command, InferOptions& options);
void AddRunOptions(CLI::App& command, RunOptions& options);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_FLAGS_H_
