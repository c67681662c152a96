#include "server/frontends/security/tls_identity.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "openssl/err.h"
#include "openssl/pem.h"
#include "openssl/ssl.h"
#include "server/base/text_file.h"

namespace inferry {
namespace {

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;
using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;
using Key = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;

Bio Reader(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

// OpenSSL would otherwise ask at the terminal.
int NoPassword(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*user*/) { return -1; }

absl::Status Refusal(const std::string& file, absl::string_view problem) {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return InvalidArgument(Quoted(file), " ", problem,
                         reason == nullptr ? "" : absl::StrCat(" (", reason, ")"));
}

absl::StatusOr<std::vector<Certificate>> ReadCertificates(const std::string& file,
                                                          std::string& text) {
  ASSIGN_OR_RETURN(text, ReadTextFile(file));
  const Bio reader = Reader(text);
  std::vector<Certificate> certificates;
  while (X509* next = PEM_read_bio_X509(reader.get(), nullptr, NoPassword, nullptr))
    certificates.emplace_back(next, X509_free);
  if (certificates.empty() || ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
    return Refusal(file, "must hold certificates in PEM form");
  ERR_clear_error();
  return certificates;
}

absl::Status UseChain(const std::string& file, TlsIdentity& identity) {
  ASSIGN_OR_RETURN(const std::vector<Certificate> chain, ReadCertificates(file, identity.chain));
  bool usable = SSL_CTX_use_certificate(identity.context.get(), chain[0].get()) == 1;
  for (size_t i = 1; i < chain.size(); ++i)
    usable &= SSL_CTX_add1_chain_cert(identity.context.get(), chain[i].get()) == 1;
  return usable ? absl::OkStatus() : Refusal(file, "cannot be used");
}

absl::Status UseKey(const std::string& file, TlsIdentity& identity) {
  ASSIGN_OR_RETURN(identity.key, ReadTextFile(file));
  const Key key(PEM_read_bio_PrivateKey(Reader(identity.key).get(), nullptr, NoPassword, nullptr),
                EVP_PKEY_free);
  if (key == nullptr) return Refusal(file, "must hold a private key in PEM form, with no password");
  if (SSL_CTX_use_PrivateKey(identity.context.get(), key.get()) != 1 ||
      SSL_CTX_check_private_key(identity.context.get()) != 1)
    return Refusal(file, "is not the key of the first certificate in tls_cert");
  return absl::OkStatus();
}

absl::Status RequireClientsOf(const std::string& file, TlsIdentity& identity) {
  ASSIGN_OR_RETURN(const std::vector<Certificate> authorities,
                   ReadCertificates(file, identity.client_authorities));
  SSL_CTX* context = identity.context.get();
  for (const Certificate& authority : authorities) {
    if (X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority.get()) != 1 ||
        SSL_CTX_add_client_CA(context, authority.get()) != 1)
      return Refusal(file, "cannot be used");
  }
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  // Without a session ID context, a client that resumes a session is cut off.
  constexpr unsigned char kName[] = "inferry";
  SSL_CTX_set_session_id_context(context, kName, sizeof(kName));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const TlsIdentity>> TlsIdentity::Read(const config::Config& config) {
  auto identity = std::make_shared<TlsIdentity>();
  identity->context = {SSL_CTX_new(TLS_server_method()), SSL_CTX_free};
  if (identity->context == nullptr) return absl::InternalError("OpenSSL cannot make a context");
  SSL_CTX_set_min_proto_version(identity->context.get(), TLS1_2_VERSION);
  RETURN_IF_ERROR(Annotate(UseChain(config.tls_cert(), *identity), "tls_cert"));
  RETURN_IF_ERROR(Annotate(UseKey(config.tls_key(), *identity), "tls_key"));
  if (config.has_tls_client_ca())
    RETURN_IF_ERROR(Annotate(RequireClientsOf(config.tls_client_ca(), *identity), "tls_client_ca"));
  return identity;
}

}  // namespace inferry
