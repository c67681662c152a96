#ifndef INFERRY_SERVER_DAEMON_SYSTEMD_NOTIFIER_H_
#define INFERRY_SERVER_DAEMON_SYSTEMD_NOTIFIER_H_

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include "scheduler/api/clock.h"

namespace inferry {

// Tells systemd how the service stands, by sd_notify. Without systemd it does nothing. Thread-safe.
class SystemdNotifier {
 public:
  SystemdNotifier();

  // How often Beat is due, if anyone listens.
  std::optional<Duration> period() const { return period_; }

  // Feeds the watchdog, and while models are loading also puts off the time limit of a start or a
  // reload. Compiling has a limit of its own.
  void Beat();
  // Sends only a change.
  void SetStatus(const std::string& text);

  // The start counts as the first of these. The service is ready when each has ended.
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
