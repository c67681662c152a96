#include "server/frontends/grpc/credentials.h"

#include <mutex>
#include <string>
#include <utility>

#include "grpc/grpc.h"
#include "grpc/grpc_security.h"

namespace inferry {
namespace {

// The C++ API can only poll files, which would ignore SIGHUP and could load a half-replaced pair.
class ReloadedCredentials final : public grpc::ServerCredentials {
 public:
  explicit ReloadedCredentials(const Access& access) : access_(access) {}

  void SetAuthMetadataProcessor(
      const std::shared_ptr<grpc::AuthMetadataProcessor>& /*processor*/) override {}

 private:
  static grpc_ssl_certificate_config_reload_status Fetch(
      void* user, grpc_ssl_server_certificate_config** config) {
    auto& self = *static_cast<ReloadedCredentials*>(user);
    const std::lock_guard lock(self.mutex_);
    const std::shared_ptr<const TlsIdentity> identity = self.access_.tls();
    if (std::exchange(self.given_, identity) == identity)
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    const grpc_ssl_pem_key_cert_pair pair = {identity->key.c_str(), identity->chain.c_str()};
    // gRPC aborts without CA certificates, even if it requests no client certificate.
    const std::string& authorities =
        identity->client_authorities.empty() ? identity->chain : identity->client_authorities;
    *config = grpc_ssl_server_certificate_config_create(authorities.c_str(), &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  int AddPortToServer(const std::string& address, grpc_server* server) override {
    const auto clients = access_.tls()->client_authorities.empty()
                             ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                             : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY;
    const std::unique_ptr<grpc_server_credentials, decltype(&grpc_server_credentials_release)>
        credentials(grpc_ssl_server_credentials_create_with_options(
                        grpc_ssl_server_credentials_create_options_using_config_fetcher(
                            clients, Fetch, this)),
                    grpc_server_credentials_release);
    return grpc_server_add_http2_port(server, address.c_str(), credentials.get());
  }

  const Access& access_;
  std::mutex mutex_;
  std::shared_ptr<const TlsIdentity> given_;  // Guarded by mutex_.
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> MakeGrpcCredentials(const Access& access) {
  if (access.tls() == nullptr) return grpc::InsecureServerCredentials();
  return std::make_shared<ReloadedCredentials>(access);
}

}  // namespace inferry
