#include "server/frontends/security/access.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "server/base/sha256.h"
#include "server/config/token_file.h"
#include "spdlog/spdlog.h"

namespace inferry {

absl::Status Access::Read() {
  absl::Status status = ReadTls();
  status.Update(Annotate(ReadTokens(config_.token_file(), users_), "token_file"));
  status.Update(Annotate(ReadTokens(config_.admin_token_file(), admins_), "admin_token_file"));
  return status;
}

absl::Status Access::ReadTls() {
  if (!config_.has_tls_cert()) return absl::OkStatus();
  ASSIGN_OR_RETURN(auto identity, TlsIdentity::Read(config_));
  const std::lock_guard lock(mutex_);
  tls_ = std::move(identity);
  return absl::OkStatus();
}

absl::Status Access::ReadTokens(const std::string& file, Tokens& tokens) {
  if (file.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<std::string> listed, ReadTokenFile(file));
  Tokens read;
  for (const std::string& token : listed) read.insert(Sha256(token));
  // An empty file is not an error, since it is how the last token is revoked.
  if (read.empty()) spdlog::warn("{} holds no token, so it lets nobody in", Quoted(file));
  const std::lock_guard lock(mutex_);
  tokens = std::move(read);
  return absl::OkStatus();
}

void Access::LogWarnings() const {
  if (config_.has_token_file()) spdlog::info("requests need a token");
  if (is_loopback_) return;
  if (!config_.has_token_file() && !config_.has_tls_client_ca()) {
    spdlog::warn(
        "listening beyond this machine with no authentication; set token_file or tls_client_ca. "
        "Loading and unloading by call are {}",
        config_.has_admin_token_file()   ? "for admin tokens"
        : config_.allow_remote_control() ? "open to anybody"
                                         : "off");
  }
  if (!config_.has_tls_cert())
    spdlog::warn("listening beyond this machine with no encryption; set tls_cert and tls_key");
}

absl::Status Access::Check(Right right, absl::string_view authorization) const {
  const bool is_control = right == Right::kControl;
  if (right == Right::kNone) return absl::OkStatus();
  if (!config_.has_token_file() && !(is_control && config_.has_admin_token_file())) {
    if (!is_control || is_loopback_ || config_.allow_remote_control()) return absl::OkStatus();
    return absl::PermissionDeniedError(
        "loading and unloading are off, as the server listens beyond its machine; set "
        "admin_token_file or allow_remote_control");
  }
  constexpr absl::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(authorization, kScheme))
    return absl::UnauthenticatedError(
        "the call has no token; send the header \"authorization: Bearer TOKEN\"");
  const std::string digest =
      Sha256(absl::StripAsciiWhitespace(authorization.substr(kScheme.size())));
  const std::lock_guard lock(mutex_);
  if (admins_.contains(digest)) return absl::OkStatus();
  if (!users_.contains(digest)) return absl::UnauthenticatedError("the token is not valid");
  return is_control ? absl::PermissionDeniedError(
                          "loading and unloading need a token from admin_token_file")
                    : absl::OkStatus();
}

std::shared_ptr<const TlsIdentity> Access::tls() const {
  const std::lock_guard lock(mutex_);
  return tls_;
}

}  // namespace inferry
