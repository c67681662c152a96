#ifndef INFERRY_SERVER_FRONTENDS_SECURITY_TLS_IDENTITY_H_
#define INFERRY_SERVER_FRONTENDS_SECURITY_TLS_IDENTITY_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "openssl/types.h"
#include "protos/config.pb.h"

namespace inferry {

// The daemon's certificate and key, and the authorities whose clients it accepts, as they were
// read at one time.
struct TlsIdentity {
  // Fails unless the files are sound and the key is the certificate's.
  static absl::StatusOr<std::shared_ptr<const TlsIdentity>> Read(const config::Config& config);

  std::string chain;  // PEM, like the next two.
  std::string key;
  std::string client_authorities;  // Empty if clients need no certificate.
  std::shared_ptr<SSL_CTX> context;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_SECURITY_TLS_IDENTITY_H_
