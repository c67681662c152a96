// inferryd: the daemon.

#include <malloc.h>

#include <exception>
#include <variant>

#include "server/check.h"
#include "server/daemon.h"
#include "server/flags.h"
#include "server/logging.h"

int main(int argc, char** argv) try {
#ifdef M_ARENA_MAX
  // With an arena for each gRPC thread, each comes to keep room for the largest request it has
  // seen.
  mallopt(M_ARENA_MAX, 1);
#endif
#ifdef M_TRIM_THRESHOLD
  // The values that glibc's own rise to, but only after a large block. Without them the heap
  // shrinks after each request, and the next one faults its pages in again.
  mallopt(M_MMAP_THRESHOLD, static_cast<int>(sizeof(size_t) * 4) << 20);
  mallopt(M_TRIM_THRESHOLD, static_cast<int>(sizeof(size_t) * 8) << 20);
#endif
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
