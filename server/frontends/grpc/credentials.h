#ifndef INFERRY_SERVER_FRONTENDS_GRPC_CREDENTIALS_H_
#define INFERRY_SERVER_FRONTENDS_GRPC_CREDENTIALS_H_

#include <memory>

#include "grpcpp/security/server_credentials.h"
#include "server/frontends/security/access.h"

namespace inferry {

// Each handshake uses the current identity in `access`, which must outlive the server.
std::shared_ptr<grpc::ServerCredentials> MakeGrpcCredentials(const Access& access);

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_GRPC_CREDENTIALS_H_
