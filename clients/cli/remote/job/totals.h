#ifndef INFERRY_CLIENTS_CLI_REMOTE_JOB_TOTALS_H_
#define INFERRY_CLIENTS_CLI_REMOTE_JOB_TOTALS_H_

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <utility>

#include "clients/cli/io/json.h"
#include "clients/cli/remote/model_caller.h"

namespace inferry {

// A distribution of durations, in memory that does not grow with their number.
class DurationStats {
 public:
  void Add(int64_t microseconds);
  // In milliseconds. The median and the 99th percentile have three significant digits.
  Json ToJson() const;

 private:
  int64_t Percentile(int64_t percent) const;

  std::map<int64_t, int64_t> counts_;  // By rounded value.
  int64_t count_ = 0;
  int64_t sum_ = 0;
  int64_t min_ = INT64_MAX;
  int64_t max_ = 0;
};

// What a job has done.
class Totals {
 public:
  int64_t files = 0;
  int64_t done = 0;
  int64_t resumed = 0;  // Finished by an earlier job.
  int64_t failed = 0;
  int64_t other_files = 0;  // Skipped, like result_folders.
  int64_t result_folders = 0;

  int64_t settled() const { return done + resumed + failed; }

  void Add(const Outcome::Part& part);
  void Print(double seconds, bool json) const;

 private:
  struct Device {
    int64_t batches = 0;
    int64_t items = 0;
    std::array<DurationStats, 3> stages;
    // (batch_id, compute_us), to count each batch once. The time tells ids apart after a restart.
    std::deque<std::pair<int64_t, int64_t>> recent_batches;
  };

  Json ToJson(double seconds) const;

  std::map<std::string, Device> devices_;
};

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_REMOTE_JOB_TOTALS_H_
