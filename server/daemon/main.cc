// inferryd: the daemon.

#include <exception>
#include <variant>

#include "server/daemon/check.h"
#include "server/daemon/daemon.h"
#include "server/daemon/flags.h"
#include "server/daemon/logging.h"

int main(int argc, char** argv) try {
  const std::variant<inferry::Invocation, int> parsed = inferry::ParseCommandLine(argc, argv);
  if (const int* exit_status = std::get_if<int>(&parsed)) return *exit_status;
  const auto& [config, config_path, check_only] = std::get<inferry::Invocation>(parsed);
  inferry::SetUpLogging(config.log_level());
  const absl::Status status =
      check_only ? inferry::CheckDaemon(config) : inferry::RunDaemon(config, config_path);
  if (status.ok()) return 0;
  inferry::ReportFatal(status.message());
  return 1;
} catch (const std::exception& error) {
  inferry::ReportFatal(error.what());
  return 1;
}
