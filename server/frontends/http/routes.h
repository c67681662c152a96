#ifndef INFERRY_SERVER_FRONTENDS_HTTP_ROUTES_H_
#define INFERRY_SERVER_FRONTENDS_HTTP_ROUTES_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/api/request.h"
#include "server/frontends/http/infer_route.h"
#include "server/frontends/http/message.h"
#include "server/frontends/security/access.h"
#include "server/frontends/security/browser_guard.h"
#include "server/service/inference_service.h"

namespace inferry {

// What each path of the HTTP port does. openapi.json describes them. Thread-safe.
class HttpRoutes {
 public:
  // `service` and `access` must outlive the routes, and they their calls.
  HttpRoutes(InferenceService& service, const Access& access, BrowserGuard guard,
             size_t request_limit, Offload offload);

  // For the metrics port, which has only this page.
  HttpRoutes(InferenceService& service, const Access& access, BrowserGuard guard, Offload offload,
             std::function<std::string()> metrics_page);

  // The answer, if the header alone shows that the body need not be read. It may set
  // `awaits_token`.
  std::optional<HttpResponse> Refusal(HttpRequest& request) const;
  // Counts an inference request that no handler will get, and gives the error as the clients of its
  // path read it.
  HttpResponse Refuse(const HttpRequest& request, HttpResponse error) const;
  // For a request that was not refused. It does not block.
  void Handle(HttpRequest request, CancelFlag cancelled, Respond respond) const;
  void Cancel(const CancelFlag& flag) const { service_.Cancel(flag); }

 private:
  struct Route {
    std::string method;  // Empty for any.
    std::vector<std::string>
        path;  // Beside fixed parts: "{model}", "{version}", and "*" for any rest.
    Right right;
    std::function<void(HttpCall)> handler;
    bool is_vision = false;  // Its token may be in the body, and the handler checks it.

    bool is_infer() const { return !path.empty() && path.back() == "infer"; }
  };

  void Add(const std::string& method, const std::string& path, Right right,
           const std::function<void(HttpCall)>& handler);
  void AddServerRoutes();
  void AddModelRoutes(const std::string& model);
  void AddRepositoryRoutes();
  void AddVisionRoutes();
  void AddPageRoutes();
  // The first with the request's path. Fills in what the path names.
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
