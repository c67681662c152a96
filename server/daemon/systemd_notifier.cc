#include "server/daemon/systemd_notifier.h"

#include <systemd/sd-daemon.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"

namespace inferry {
namespace {

constexpr std::chrono::seconds kLongestPeriod(2);
constexpr std::chrono::seconds kExtension(30);

int64_t Microseconds(Duration duration) {
  return std::chrono::duration_cast<std::chrono::microseconds>(duration).count();
}

// Errors are ignored: a lost message shows as a timeout in systemd, and there is no remedy.
void Notify(const std::string& message) { sd_notify(/*unset_environment=*/0, message.c_str()); }

}  // namespace

SystemdNotifier::SystemdNotifier() {
  if (std::getenv("NOTIFY_SOCKET") == nullptr) return;
  period_ = kLongestPeriod;
  if (uint64_t limit = 0; sd_watchdog_enabled(/*unset_environment=*/0, &limit) > 0)
    period_ = std::min<Duration>(*period_, std::chrono::microseconds(limit / 4));
}

void SystemdNotifier::Beat() {
  const std::lock_guard lock(mutex_);
  Notify(loadings_ > 0 && !is_stopping_
             ? absl::StrCat("WATCHDOG=1\nEXTEND_TIMEOUT_USEC=", Microseconds(kExtension))
             : "WATCHDOG=1");
}

void SystemdNotifier::SetStatus(const std::string& text) {
  const std::lock_guard lock(mutex_);
  if (!is_stopping_ && std::exchange(status_, text) != text) Notify("STATUS=" + text);
}

void SystemdNotifier::BeginLoading() {
  const std::lock_guard lock(mutex_);
  // The steady clock is CLOCK_MONOTONIC.
  if (loadings_++ == 0 && !is_stopping_)
    Notify(absl::StrCat("RELOADING=1\nMONOTONIC_USEC=",
                        Microseconds(std::chrono::steady_clock::now().time_since_epoch())));
}

void SystemdNotifier::EndLoading() {
  const std::lock_guard lock(mutex_);
  if (--loadings_ == 0 && !is_stopping_) Notify("READY=1");
}

void SystemdNotifier::Stopping(Duration at_most) {
  const std::lock_guard lock(mutex_);
  is_stopping_ = true;
  Notify("STOPPING=1\nSTATUS=Answering the last requests");
  // Sent separately, since the extension applies to the state that systemd is already in.
  Notify(absl::StrCat("EXTEND_TIMEOUT_USEC=", Microseconds(at_most + kExtension)));
}

}  // namespace inferry
