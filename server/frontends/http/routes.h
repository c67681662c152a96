#ifndef INFERRY_SERVER_FRONTENDS_HTTP_ROUTES_H_
#define INFERRY_SERVER_FRONTENDS_HTTP_ROUTES_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/api/request.h"
#include "server/frontends/http/infer_route.h"
#include "server/frontends/http/message.h"
#include "server/frontends/http/text_call.h"
#include "server/frontends/security/access.h"
#include "server/frontends/security/browser_guard.h"
#include "server/service/inference_service.h"

namespace inferry {

// The HTTP port's routes, which openapi.json describes. Thread-safe.
class HttpRoutes {
 public:
  // `service` and `access` must outlive the routes, and the routes must outlive their calls.
  HttpRoutes(InferenceService& service, const Access& access, BrowserGuard guard,
             size_t request_limit, Offload offload);

  // For the metrics port, which has only this page.
  HttpRoutes(InferenceService& service, const Access& access, BrowserGuard guard, Offload offload,
             std::function<std::string()> metrics_page);

  // Returns an error response if the header alone refuses the request. May set `awaits_token`.
  std::optional<HttpResponse> Refusal(HttpRequest& request) const;
  // Counts an inference request that no handler will get. Returns the error in the format that
  // clients of its path expect.
  HttpResponse Refuse(const HttpRequest& request, HttpResponse error) const;
  // Handles a request that was not refused. Does not block.
  void Handle(HttpRequest request, CancelFlag cancelled, Respond respond) const;
  void Cancel(const CancelFlag& flag) const { service_.Cancel(flag); }

 private:
  struct Route {
    std::string method;             // Empty for any.
    std::vector<std::string> path;  // Literal parts, "{model}", "{version}", or "*" for the rest.
    Right right;
    std::function<void(HttpCall)> handler;
    bool is_vision = false;  // Its token may be in the body, and the handler checks it.

    bool needs_model = false;            // It waits for a model that is loaded on demand.
    std::optional<TextDialect> dialect;  // Of a text route.
    bool is_infer() const { return !path.empty() && path.back() == "infer"; }
  };

  void Add(const std::string& method, const std::string& path, Right right,
           const std::function<void(HttpCall)>& handler);
  void AddServerRoutes();
  void AddModelRoutes(const std::string& model);
  void AddRepositoryRoutes();
  void AddVisionRoutes();
  void AddTextRoutes();
  void AddPageRoutes();
  // Returns the first route that matches the path, and if one does the method too, and fills in the
  // call's model and version.
  const Route* Find(const HttpRequest& request, HttpCall& call) const;

  InferenceService& service_;
  const Access& access_;
  const BrowserGuard guard_;
  size_t request_limit_ = 0;
  Offload offload_;
  std::vector<Route> routes_;
  const char* advice_ = "/openapi.json lists the paths";
};

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_HTTP_ROUTES_H_
