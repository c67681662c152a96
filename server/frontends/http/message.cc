#include "server/frontends/http/message.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "server/frontends/http/json_writer.h"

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

HttpResponse HttpResponse::Error(int status, const absl::Status& cause) {
  HttpResponse response = Json(absl::StrCat("{\"error\":", JsonString(cause.message()), "}"));
  response.cause = cause;
  response.status = status;
  if (status == 401) response.headers["WWW-Authenticate"] = "Bearer";
  return response;
}

HttpResponse HttpResponse::Error(const absl::Status& status) {
  return Error(HttpStatusOf(status.code()), status);
}

std::optional<Encoding> AcceptedEncoding(const HttpRequest& request) {
  const std::string* header = request.Header("accept-encoding");
  const std::string list = header == nullptr ? "" : absl::AsciiStrToLower(*header);
  std::optional<Encoding> best;
  double best_weight = 0;
  for (const absl::string_view entry : absl::StrSplit(list, ',')) {
    const std::pair<absl::string_view, absl::string_view> parts = absl::StrSplit(entry, ';');
    const absl::string_view name = absl::StripAsciiWhitespace(parts.first);
    absl::string_view option = absl::StripAsciiWhitespace(parts.second);
    double weight = 1;
    if (absl::ConsumePrefix(&option, "q=") && !absl::SimpleAtod(option, &weight)) continue;
    if (!(weight > best_weight) || (name != "gzip" && name != "deflate" && name != "identity"))
      continue;
    best_weight = weight;
    best = name == "identity"
               ? std::nullopt
               : std::optional(name == "gzip" ? Encoding::kGzip : Encoding::kDeflate);
  }
  return best;
}

HttpResponse CompressAsAccepted(const HttpRequest& request, HttpResponse response) {
  const std::optional<Encoding> encoding = AcceptedEncoding(request);
  if (!encoding) return response;
  absl::StatusOr<std::string> packed = Compress(response.body, *encoding);
  if (!packed.ok()) return HttpResponse::Error(packed.status());
  response.body.clear();
  response.body.push_back(*std::move(packed));
  response.headers["Content-Encoding"] = encoding == Encoding::kGzip ? "gzip" : "deflate";
  return response;
}

}  // namespace inferry
