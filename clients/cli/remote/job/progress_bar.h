#ifndef INFERRY_CLIENTS_CLI_REMOTE_JOB_PROGRESS_BAR_H_
#define INFERRY_CLIENTS_CLI_REMOTE_JOB_PROGRESS_BAR_H_

#include <unistd.h>

#include "clients/cli/remote/job/totals.h"
#include "scheduler/api/clock.h"

namespace inferry {

// The last line of standard error, if that is a terminal.
class ProgressBar {
 public:
  // Does nothing if the bar was drawn very recently.
  void Draw(const Totals& totals, double seconds);
  // Call it before printing anything else.
  void Erase();

 private:
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  bool is_shown_ = false;
  TimePoint drawn_;
};

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_REMOTE_JOB_PROGRESS_BAR_H_
