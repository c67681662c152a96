#ifndef INFERRY_SERVER_FRONTENDS_GRPC_REFLECTION_LIMIT_H_
#define INFERRY_SERVER_FRONTENDS_GRPC_REFLECTION_LIMIT_H_

#include "grpcpp/server_builder.h"

namespace inferry {

// gRPC's reflection needs no token, and holds a thread per open stream. This cancels streams beyond
// a small limit. A limit on all threads would fail the health checks too.
void LimitReflectionStreams(grpc::ServerBuilder& builder);

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_GRPC_REFLECTION_LIMIT_H_
