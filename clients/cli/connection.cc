#include "clients/cli/connection.h"

#include <chrono>
#include <cstdlib>
#include <thread>

#include "absl/strings/match.h"
#include "engine/core/status_macros.h"
#include "engine/core/text.h"
#include "scheduler/clock.h"
#include "server/token_file.h"

namespace inferry {

absl::StatusOr<client::Client> Connect(const ConnectionOptions& options) {
  client::Options settings = options.client;
  if (!options.token_file.empty()) {
    ASSIGN_OR_RETURN(const std::vector<std::string> tokens, ReadTokenFile(options.token_file));
    if (tokens.empty()) return InvalidArgument(Quoted(options.token_file), " holds no token");
    settings.token = tokens[0];
  } else if (const char* token = std::getenv("INFERRY_TOKEN")) {
    settings.token = token;
  }
  return client::Client::Create(settings);
}

absl::Status CallFirst(const std::function<absl::Status(const client::CallOptions&)>& call,
                       double wait_seconds) {
  constexpr std::chrono::seconds kLimit(10);
  constexpr std::chrono::milliseconds kRetryInterval(100);
  const TimePoint end = Clock::now() + FromSeconds(wait_seconds);
  while (true) {
    const absl::Status status = call({.deadline = std::chrono::system_clock::now() + kLimit});
    if ((MayComeUp(status) || absl::IsDeadlineExceeded(status)) && Clock::now() < end) {
      std::this_thread::sleep_for(kRetryInterval);
      continue;
    }
    const char* hint = absl::IsUnauthenticated(status) ? "; see --token-file"
                       : absl::StartsWith(status.message(), "no server answers")
                           ? "; start inferryd, or give its gRPC address with --url"
                           : "";
    return {status.code(), absl::StrCat(status.message(), hint)};
  }
}

}  // namespace inferry
