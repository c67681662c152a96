#ifndef INFERRY_SERVER_DAEMON_LOGGING_H_
#define INFERRY_SERVER_DAEMON_LOGGING_H_

#include "absl/strings/string_view.h"
#include "protos/config.pb.h"

namespace inferry {

// The log goes to standard error. Where that is systemd's journal, each line starts with its
// priority in place of the time.
void SetUpLogging(config::Config::LogLevel level);

// Says why the daemon exits, whatever the log level, and also before SetUpLogging.
void ReportFatal(absl::string_view message);

}  // namespace inferry

#endif  // INFERRY_SERVER_DAEMON_LOGGING_H_
