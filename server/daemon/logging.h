#ifndef INFERRY_SERVER_DAEMON_LOGGING_H_
#define INFERRY_SERVER_DAEMON_LOGGING_H_

#include "absl/strings/string_view.h"
#include "protos/config.pb.h"

namespace inferry {

// Logs to standard error. If that is systemd's journal, each line starts with its priority instead
// of the time.
void SetUpLogging(config::Config::LogLevel level);

// Prints why the daemon exits. Works at any log level, and before SetUpLogging.
void ReportFatal(absl::string_view message);

}  // namespace inferry

#endif  // INFERRY_SERVER_DAEMON_LOGGING_H_
