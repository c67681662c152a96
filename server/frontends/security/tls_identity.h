#ifndef INFERRY_SERVER_FRONTENDS_SECURITY_TLS_IDENTITY_H_
#define INFERRY_SERVER_FRONTENDS_SECURITY_TLS_IDENTITY_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "openssl/types.h"
#include "protos/config.pb.h"

namespace inferry {

// A snapshot of the daemon's certificate and key, and of the CAs whose clients it accepts.
struct TlsIdentity {
  // Fails unless the files are valid and the key matches the certificate.
  static absl::StatusOr<std::shared_ptr<const TlsIdentity>> Read(const config::Config& config);

  std::string chain;  // PEM, like the next two.
  std::string key;
  std::string client_authorities;  // Empty if clients need no certificate.
  std::shared_ptr<SSL_CTX> context;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_SECURITY_TLS_IDENTITY_H_
