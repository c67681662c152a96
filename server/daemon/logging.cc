#include "server/daemon/logging.h"

#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "spdlog/formatter.h"
#include "spdlog/sinks/stdout_color_sinks.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

// Compares inodes, since a shell started by a service inherits the variable too.
bool LogsToJournal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat info = {};
  return stream != nullptr && fstat(STDERR_FILENO, &info) == 0 &&
         stream == absl::StrCat(info.st_dev, ":", info.st_ino);
}

// Prefixes every line, so that text in a message cannot set its own priority.
std::string JournalLines(int priority, absl::string_view message) {
  std::string lines;
  for (const absl::string_view line : absl::StrSplit(message, '\n', absl::SkipEmpty()))
    absl::StrAppend(&lines, "<", priority, ">", line, "\n");
  return lines;
}

class JournalFormatter final : public spdlog::formatter {
 public:
  void format(const spdlog::details::log_msg& message, spdlog::memory_buf_t& out) override {
    const int priority = message.level >= spdlog::level::err    ? LOG_ERR
                         : message.level == spdlog::level::warn ? LOG_WARNING
                         : message.level == spdlog::level::info ? LOG_INFO
                                                                : LOG_DEBUG;
    const std::string lines =
        JournalLines(priority, {message.payload.data(), message.payload.size()});
    out.append(lines.data(), lines.data() + lines.size());
  }
  std::unique_ptr<spdlog::formatter> clone() const override {
    return std::make_unique<JournalFormatter>();
  }
};

}  // namespace

void SetUpLogging(config::Config::LogLevel level) {
  spdlog::set_default_logger(spdlog::stderr_color_mt("inferryd"));
  if (LogsToJournal()) {
    spdlog::set_formatter(std::make_unique<JournalFormatter>());
  } else {
    spdlog::set_pattern("%Y-%m-%d %T.%e %^%l%$ %v");
  }
  spdlog::set_level(spdlog::level::from_str(config::Config::LogLevel_Name(level)));
}

void ReportFatal(absl::string_view message) {
  const std::string text =
      LogsToJournal() ? JournalLines(LOG_ERR, message) : absl::StrCat("inferryd: ", message, "\n");
  std::fputs(text.c_str(), stderr);
}

}  // namespace inferry
