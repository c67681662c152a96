#ifndef INFERRY_SERVER_FRONTENDS_GRPC_REFLECTION_LIMIT_H_
#define INFERRY_SERVER_FRONTENDS_GRPC_REFLECTION_LIMIT_H_

#include "grpcpp/server_builder.h"

namespace inferry {

// gRPC's reflection holds a thread for as long as a client keeps its stream open, and needs no
// token. This ends streams beyond a few. A limit on all threads would fail the health checks too.
void LimitReflectionStreams(grpc::ServerBuilder& builder);

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_GRPC_REFLECTION_LIMIT_H_
