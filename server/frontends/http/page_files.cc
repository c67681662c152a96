#include "server/frontends/http/page_files.h"

#include <utility>

#include "absl/strings/match.h"

namespace inferry {
namespace {

constexpr std::pair<const char*, const char*> kFiles[] = {
#include "server/frontends/page/files.inc"
};

constexpr std::pair<const char*, const char*> kTypes[] = {{".html", "text/html; charset=utf-8"},
                                                          {".css", "text/css; charset=utf-8"},
                                                          {".js", "text/javascript; charset=utf-8"},
                                                          {".svg", "image/svg+xml"}};

// If a name were ever injected as markup, it could still neither run nor contact other hosts.
constexpr char kPolicy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob: data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

}  // namespace

std::map<std::string, HttpResponse> PageFiles() {
  std::map<std::string, HttpResponse> files;
  for (const auto& [name, text] : kFiles) {
    for (const auto& [extension, type] : kTypes) {
      if (!absl::EndsWith(name, extension)) continue;
      files[std::string(name) == "index.html" ? "" : std::string("page/") + name] = {
          .headers = {{"Content-Type", type},
                      {"Content-Security-Policy", kPolicy},
                      {"X-Content-Type-Options", "nosniff"},
                      {"Cache-Control", "no-cache"}},
          .body = {text}};
    }
  }
  return files;
}

}  // namespace inferry
