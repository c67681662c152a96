#include "clients/cli/remote/connection.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "absl/strings/match.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "scheduler/api/clock.h"
#include "server/config/token_file.h"

namespace inferry {
namespace {

// Whether an inferryd answers, and says that it is loading and unloading nothing.
bool IsAtRest(const client::Client& client) {
  const absl::StatusOr<Json> report = FetchStatus(client);
  return report.ok() && std::ranges::none_of(report->at("models"), [](const Json& model) {
           return model.at("state") == "LOADING" || model.at("state") == "UNLOADING";
         });
}

}  // namespace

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

absl::Status CallFirst(const std::function<absl::Status(const client::CallOptions&)>& call) {
  constexpr std::chrono::seconds kLimit(10);
  const absl::Status status = call({.deadline = std::chrono::system_clock::now() + kLimit});
  const char* hint = absl::IsUnauthenticated(status) ? "; see --token-file"
                     : absl::StartsWith(status.message(), "no server answers")
                         ? "; start inferryd, or give its gRPC address with --url"
                         : "";
  return {status.code(), absl::StrCat(status.message(), hint)};
}

absl::StatusOr<Json> FetchStatus(const client::Client& client) {
  std::string report;
  const auto call = [&](const client::CallOptions& options) -> absl::Status {
    ASSIGN_OR_RETURN(report, client.Status(options));
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(CallFirst(call));
  return Json::parse(report);
}

absl::Status WaitForModel(const client::Client& client,
                          const std::function<absl::Status()>& attempt, double seconds) {
  constexpr std::chrono::milliseconds kRetryInterval(100);
  constexpr std::chrono::seconds kTimeToNoticeFile(10);  // The daemon's watch needs two scans.
  const TimePoint end = Clock::now() + FromSeconds(seconds);
  TimePoint last_busy = Clock::now();
  while (true) {
    absl::Status status = attempt();
    if (!(MayComeUp(status) || absl::IsDeadlineExceeded(status)) || Clock::now() >= end)
      return status;
    if (!IsAtRest(client)) last_busy = Clock::now();
    if (Clock::now() - last_busy > kTimeToNoticeFile) return status;
    std::this_thread::sleep_for(kRetryInterval);
  }
}

}  // namespace inferry
