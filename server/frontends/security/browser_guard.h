#ifndef INFERRY_SERVER_FRONTENDS_SECURITY_BROWSER_GUARD_H_
#define INFERRY_SERVER_FRONTENDS_SECURITY_BROWSER_GUARD_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "protos/config.pb.h"
#include "server/frontends/net/listen_address.h"

namespace inferry {

// Guards a port that needs no token against CSRF and DNS rebinding. Any page can make a browser
// post to the port, and one whose name is rebound to loopback could also read the answers.
class BrowserGuard {
 public:
  static BrowserGuard ForHttp(const config::Config& config, const ListenAddress& address);
  static BrowserGuard ForMetrics(const config::Config& config, const ListenAddress& address);

  // Takes the Host and Origin headers, null if absent. Fails with PERMISSION_DENIED.
  absl::Status Check(const std::string* host, const std::string* origin) const;

 private:
  BrowserGuard(const config::Config& config, bool checks_host, bool checks_origin);

  bool IsAllowed(absl::string_view authority) const;
  bool IsOwn(absl::string_view authority) const;

  bool checks_host_;
  bool checks_origin_;
  std::vector<std::string> allowed_;
  std::vector<std::string> own_names_;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_SECURITY_BROWSER_GUARD_H_
