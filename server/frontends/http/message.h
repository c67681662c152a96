#ifndef INFERRY_SERVER_FRONTENDS_HTTP_MESSAGE_H_
#define INFERRY_SERVER_FRONTENDS_HTTP_MESSAGE_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "scheduler/api/memory_ledger.h"
#include "server/frontends/net/compression.h"

namespace inferry {

struct HttpRequest {
  // Returns null if the header is absent. `name` must be lower case.
  const std::string* Header(const std::string& name) const;

  // Ends both claims on the body, as the service and its queues take over.
  void HandOverBody() {
    buffer_claim.reset();
    memory.Set(0);
  }

  std::string method;
  std::string target;
  std::map<std::string, std::string> headers;  // Repeated ones are joined by commas.
  std::string body;
  bool awaits_token = false;           // Not yet authenticated: the token may be in the body.
  std::shared_ptr<void> buffer_claim;  // While held, the body counts against http_buffer_mb.
  MemoryClaim memory;                  // For the body, until the service claims the request.
};

struct HttpResponse {
  static HttpResponse Json(std::string text);
  // For an HTTP status that no absl code maps to.
  static HttpResponse Error(int status, const absl::Status& cause);
  static HttpResponse Error(const absl::Status& status);

  int status = 200;
  std::map<std::string, std::string> headers;
  std::vector<std::string> body;  // In parts, so that tensors need not be joined.
  absl::Status cause;             // Set for errors.
  MemoryClaim memory;             // For the body, until it has been sent.
};

// Returns the client's preferred encoding, or nullopt for no compression.
std::optional<Encoding> AcceptedEncoding(const HttpRequest& request);
HttpResponse CompressAsAccepted(const HttpRequest& request, HttpResponse response);

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_HTTP_MESSAGE_H_
