#ifndef INFERRY_SERVER_FRONTENDS_HTTP_MESSAGE_H_
#define INFERRY_SERVER_FRONTENDS_HTTP_MESSAGE_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "server/frontends/net/compression.h"

namespace inferry {

struct HttpRequest {
  // Null if it is absent. `name` is in lower case.
  const std::string* Header(const std::string& name) const;

  std::string method;
  std::string target;
  std::map<std::string, std::string> headers;  // Repeated ones are joined by commas.
  std::string body;
  bool awaits_token = false;           // It is being read although nobody knows yet who sent it.
  std::shared_ptr<void> buffer_claim;  // Counts the body as on its way in, until it is dropped.
};

struct HttpResponse {
  static HttpResponse Json(std::string text);
  // For an HTTP status that no code maps to.
  static HttpResponse Error(int status, const absl::Status& cause);
  static HttpResponse Error(const absl::Status& status);

  int status = 200;
  std::map<std::string, std::string> headers;
  std::vector<std::string> body;  // In parts, so that tensors need not be joined.
  absl::Status cause;             // Of an error.
};

// The one that the client likes best, unless that is none.
std::optional<Encoding> AcceptedEncoding(const HttpRequest& request);
HttpResponse CompressAsAccepted(const HttpRequest& request, HttpResponse response);

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_HTTP_MESSAGE_H_
