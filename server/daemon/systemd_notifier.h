#ifndef INFERRY_SERVER_DAEMON_SYSTEMD_NOTIFIER_H_
#define INFERRY_SERVER_DAEMON_SYSTEMD_NOTIFIER_H_

#include <mutex>
#include <optional>
#include <string>

#include "scheduler/api/clock.h"

namespace inferry {

// Reports the service's state to systemd with sd_notify. Does nothing without systemd. Thread-safe.
class SystemdNotifier {
 public:
  SystemdNotifier();

  // How often to call Beat, or nullopt without systemd.
  std::optional<Duration> period() const { return period_; }

  // Feeds the watchdog. While models are loading, also extends systemd's start or reload timeout.
  // Compiling has its own limit.
  void Beat();
  // Sends the text only if it changed.
  void SetStatus(const std::string& text);

  // Start-up counts as the first BeginLoading. The service is ready once every load has ended.
  void BeginLoading();
  void EndLoading();

  void Stopping(Duration at_most);

 private:
  std::optional<Duration> period_;
  std::mutex mutex_;  // Guards the rest.
  std::string status_;
  int loadings_ = 1;
  bool is_stopping_ = false;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_DAEMON_SYSTEMD_NOTIFIER_H_
