#include "server/frontends/security/browser_guard.h"

#include <arpa/inet.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/base/text.h"

namespace inferry {
namespace {

// Strips the port.
absl::string_view NameOf(absl::string_view authority) {
  if (absl::StartsWith(authority, "[")) return authority.substr(0, authority.find(']') + 1);
  return absl::StripSuffix(authority.substr(0, authority.find(':')), ".");
}

bool IsAmong(absl::string_view name, const std::vector<std::string>& names) {
  return std::ranges::any_of(
      names, [&](const std::string& other) { return absl::EqualsIgnoreCase(name, other); });
}

absl::Status Foreign(const char* header, absl::string_view value, absl::string_view authority) {
  return absl::PermissionDeniedError(
      absl::StrCat("the ", header, " ", Quoted(value), " is not this server's; to allow it, set ",
                   "allowed_hosts: ", Quoted(authority), ", or use tokens"));
}

}  // namespace

BrowserGuard::BrowserGuard(const config::Config& config, bool checks_host, bool checks_origin)
    : checks_host_(checks_host),
      checks_origin_(checks_origin),
      allowed_(config.allowed_hosts().begin(), config.allowed_hosts().end()) {
  std::array<char, HOST_NAME_MAX + 1> machine{};
  gethostname(machine.data(), HOST_NAME_MAX);
  own_names_ = {"localhost", machine.data(), config.listen(), config.metrics_listen()};
}

// With TLS, a rebound name fails on the certificate.
BrowserGuard BrowserGuard::ForHttp(const config::Config& config, const ListenAddress& address) {
  const bool is_open = !config.has_token_file();
  return {config, is_open && address.IsLoopback() && !config.has_tls_cert(), is_open};
}

BrowserGuard BrowserGuard::ForMetrics(const config::Config& config, const ListenAddress& address) {
  return {config, address.IsLoopback(), /*checks_origin=*/true};
}

absl::Status BrowserGuard::Check(const std::string* host, const std::string* origin) const {
  if (checks_host_ && host != nullptr && !IsOwn(*host) && !IsAllowed(*host))
    return Foreign("Host", *host, NameOf(*host));
  if (!checks_origin_ || origin == nullptr) return absl::OkStatus();
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(*origin, absl::MaxSplits("://", 1));
  const absl::string_view authority = parts.second;
  // Any site can send "null", from a sandboxed frame.
  if (authority.empty() && !IsAmong("*", allowed_))
    return absl::PermissionDeniedError(
        absl::StrCat("the Origin ", Quoted(*origin),
                     " names no site, so allowed_hosts cannot list it; use tokens"));
  if ((host != nullptr && absl::EqualsIgnoreCase(authority, *host)) || IsAllowed(authority))
    return absl::OkStatus();
  return Foreign("Origin", *origin, authority);
}

bool BrowserGuard::IsAllowed(absl::string_view authority) const {
  return IsAmong("*", allowed_) || IsAmong(authority, allowed_) ||
         IsAmong(NameOf(authority), allowed_);
}

// An IP address or a name under localhost cannot be rebound.
bool BrowserGuard::IsOwn(absl::string_view authority) const {
  const std::string name(NameOf(authority));
  in_addr unused = {};
  return name.starts_with("[") || inet_pton(AF_INET, name.c_str(), &unused) == 1 ||
         absl::EndsWithIgnoreCase(name, ".localhost") || IsAmong(name, own_names_);
}

}  // namespace inferry
