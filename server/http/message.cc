#include "server/http/message.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "server/http/json_writer.h"

namespace inferry {
namespace {

int HttpStatusOf(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kPermissionDenied:
      return 403;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kResourceExhausted:
      return 413;
    case absl::StatusCode::kInternal:
    case absl::StatusCode::kUnknown:
    case absl::StatusCode::kAborted:
    case absl::StatusCode::kDataLoss:
      return 500;
    case absl::StatusCode::kUnimplemented:
      return 501;
    case absl::StatusCode::kCancelled:
    case absl::StatusCode::kUnavailable:
      return 503;
    case absl::StatusCode::kDeadlineExceeded:
      return 504;
    default:
      return 400;
  }
}

}  // namespace

const std::string* HttpRequest::Header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? nullptr : &found->second;
}

HttpResponse HttpResponse::Json(std::string text) {
  HttpResponse response{.headers = {{"Content-Type", "application/json"}}};
  response.body.push_back(std::move(text));
  return response;
}

HttpResponse HttpResponse::Error(int status, absl::string_view message) {
  HttpResponse response = Json(absl::StrCat("{\"error\":", JsonString(message), "}"));
  response.status = status;
  if (status == 401) response.headers["WWW-Authenticate"] = "Bearer";
  return response;
}

HttpResponse HttpResponse::Error(const absl::Status& status) {
  return Error(HttpStatusOf(status.code()), status.message());
}

}  // namespace inferry
