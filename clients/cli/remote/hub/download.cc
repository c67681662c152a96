#include "clients/cli/remote/hub/download.h"

#include <cstdlib>
#include <memory>

#include "absl/strings/str_replace.h"
#include "curl/curl.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"

namespace inferry {
namespace {

struct Receiver {
  absl::FunctionRef<absl::Status(absl::string_view)> sink;
  absl::Status status;
};

size_t Receive(char* bytes, size_t /*unit*/, size_t count, void* context) {
  auto& receiver = *static_cast<Receiver*>(context);
  receiver.status = receiver.sink({bytes, count});
  return receiver.status.ok() ? count : 0;
}

}  // namespace

absl::StatusOr<std::string> Download(const std::string& url,
                                     absl::FunctionRef<absl::Status(absl::string_view)> sink) {
  constexpr long kPatienceSeconds = 300;  // NOLINT(google-runtime-int): libcurl's type, as below.
  const std::unique_ptr<CURL, void (*)(CURL*)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  if (curl == nullptr) return absl::InternalError("libcurl cannot start");
  Receiver receiver = {sink};
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "inferry/" INFERRY_VERSION);
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR,
                   url.starts_with("https") ? "https" : "http,https");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kPatienceSeconds);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &receiver);
  // libcurl does not pass it on when a redirect leads to another host.
  if (const char* token = std::getenv("HF_TOKEN"); token != nullptr && *token != 0) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, token);
  }
  const CURLcode result = curl_easy_perform(curl);
  RETURN_IF_ERROR(receiver.status);
  if (result == CURLE_HTTP_RETURNED_ERROR) {
    long code = 0;  // NOLINT(google-runtime-int)
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    return absl::UnavailableError(
        absl::StrCat(Quoted(url), " answers ", code,
                     code == 401 || code == 403 || code == 404
                         ? "; check the name, and set HF_TOKEN for a private or gated model"
                         : ""));
  }
  if (result != CURLE_OK)
    return absl::UnavailableError(
        absl::StrCat("cannot get ", Quoted(url), ": ", curl_easy_strerror(result)));
  curl_header* header = nullptr;
  if (curl_easy_header(curl, "link", 0, CURLH_HEADER, -1, &header) != CURLHE_OK) return "";
  const std::string link = header->value;
  const size_t end = link.find(">; rel=\"next\"");
  const size_t begin = link.rfind('<', end) + 1;
  return end == std::string::npos ? "" : link.substr(begin, end - begin);
}

std::string EscapedForUrl(absl::string_view text, bool is_path) {
  const std::unique_ptr<char, void (*)(void*)> escaped(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  return absl::StrReplaceAll(escaped.get(), {{"%2F", is_path ? "/" : "%2F"}});
}

}  // namespace inferry
