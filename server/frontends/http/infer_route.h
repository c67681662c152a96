#ifndef INFERRY_SERVER_FRONTENDS_HTTP_INFER_ROUTE_H_
#define INFERRY_SERVER_FRONTENDS_HTTP_INFER_ROUTE_H_

#include <functional>
#include <string>

#include "scheduler/api/request.h"
#include "server/frontends/http/message.h"
#include "server/service/inference_service.h"

namespace inferry {

// Runs a job on another thread than that of the sockets.
using Offload = std::function<void(std::function<void()>)>;
// Called exactly once, on any thread.
using Respond = std::function<void(HttpResponse)>;

// A request that has arrived whole.
struct HttpCall {
  HttpRequest request;
  CancelFlag cancelled;
  Respond respond;
  std::string model;  // From the path, like the next. Either may be empty.
  std::string version;
};

// Whether reading the body is quick enough for the thread of the sockets.
bool IsQuickToRead(const HttpRequest& request);

// The body has been decompressed. `service` and `offload` must outlive the call.
void HandleInfer(InferenceService& service, const Offload& offload, size_t request_limit,
                 HttpCall call);

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_HTTP_INFER_ROUTE_H_
