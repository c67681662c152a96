#ifndef INFERRY_SERVER_FRONTENDS_SECURITY_ACCESS_H_
#define INFERRY_SERVER_FRONTENDS_SECURITY_ACCESS_H_

#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "protos/config.pb.h"
#include "server/frontends/security/tls_identity.h"

namespace inferry {

enum class Right {
  kNone,  // Health checks.
  kUse,
  kControl,  // Loading and unloading.
};

// Authentication and authorization for the gRPC and HTTP ports. Thread-safe.
class Access {
 public:
  // There are no tokens and no TLS identity until Read has succeeded.
  Access(config::Config config, bool is_loopback)
      : config_(std::move(config)), is_loopback_(is_loopback) {}

  // Reads the certificates and the tokens. If a file is broken, its previous contents stay in use.
  absl::Status Read();
  void LogWarnings() const;

  // `authorization` is the header's value. Fails with UNAUTHENTICATED or PERMISSION_DENIED.
  absl::Status Check(Right right, absl::string_view authorization) const;
  const config::Config& config() const { return config_; }
  // Null without TLS.
  std::shared_ptr<const TlsIdentity> tls() const;

 private:
  // Stored as digests, so that lookup timing reveals nothing about a token.
  using Tokens = std::set<std::string>;

  absl::Status ReadTokens(const std::string& file, Tokens& tokens);
  absl::Status ReadTls();

  const config::Config config_;
  const bool is_loopback_;
  mutable std::mutex mutex_;  // Guards the rest.
  Tokens users_;
  Tokens admins_;
  std::shared_ptr<const TlsIdentity> tls_;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_SECURITY_ACCESS_H_
