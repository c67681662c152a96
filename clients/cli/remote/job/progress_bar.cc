#include "clients/cli/remote/job/progress_bar.h"

#include <sys/ioctl.h>

#include <chrono>
#include <iostream>
#include <string>

#include "absl/strings/str_format.h"

namespace inferry {
namespace {

constexpr char kClearLine[] = "\r\033[K";

int Columns() {
  winsize size = {};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

void ProgressBar::Draw(const Totals& totals, double seconds) {
  constexpr std::chrono::milliseconds kInterval(100);
  constexpr int64_t kWidth = 30;
  if (!is_terminal_ || (is_shown_ && Clock::now() < drawn_ + kInterval)) return;
  drawn_ = Clock::now();
  is_shown_ = true;
  const int64_t filled = kWidth * totals.settled() / totals.files;
  std::string line =
      absl::StrFormat("[%s%s] %d/%d", std::string(filled, '#'), std::string(kWidth - filled, '.'),
                      totals.settled(), totals.files);
  if (totals.done > 0) {
    const double rate = static_cast<double>(totals.done) / seconds;
    const auto left =
        static_cast<int64_t>(static_cast<double>(totals.files - totals.settled()) / rate);
    absl::StrAppendFormat(&line, ", %.1f files/s, %d:%02d:%02d left", rate, left / 3600,
                          left / 60 % 60, left % 60);
  }
  // A line that wraps could not be erased.
  std::cerr << kClearLine + line.substr(0, Columns() - 1);
}

void ProgressBar::Erase() {
  if (std::exchange(is_shown_, false)) std::cerr << kClearLine;
}

}  // namespace inferry
