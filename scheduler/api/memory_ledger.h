#ifndef INFERRY_SCHEDULER_API_MEMORY_LEDGER_H_
#define INFERRY_SCHEDULER_API_MEMORY_LEDGER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace inferry {

// The one budget for all host memory that the daemon and its workers hold. Whatever allocates on a
// client's behalf claims the bytes first. Thread-safe.
//
// Claims belong to accounts, usually a model's. The last eighth of the budget is a reserve, in
// which an account may hold at most half of what stays free. No flood can therefore lock out a
// light user.
class MemoryLedger {
 public:
  static constexpr int64_t kUnlimited = int64_t{1} << 60;

  explicit MemoryLedger(int64_t limit = kUnlimited) : limit_(limit) {}

  int64_t limit() const { return limit_; }
  int64_t reserve() const { return limit_ / 8; }
  int64_t claimed() const;
  // What is free beside the reserve.
  int64_t spare() const;

 private:
  friend class MemoryClaim;

  absl::Status Take(const std::string& account, int64_t bytes, absl::string_view what);
  void Adjust(const std::string& account, int64_t bytes);
  void Book(const std::string& account, int64_t bytes);  // Needs the lock.

  const int64_t limit_;
  mutable std::mutex mutex_;  // Guards the rest.
  int64_t claimed_ = 0;
  std::map<std::string, int64_t> accounts_;
};

// Bytes of a ledger, which return when the last copy of the claim goes. Thread-safe. A
// default-constructed claim has no ledger, and grants everything.
class MemoryClaim {
 public:
  // The account of weights, arenas and the programs themselves, which no request can count on.
  static constexpr char kResident[] = "";

  MemoryClaim() = default;
  MemoryClaim(std::shared_ptr<MemoryLedger> ledger, std::string account);

  // An empty claim on the same account.
  MemoryClaim Sibling() const;

  // Returns UNAVAILABLE if there is no room now, and RESOURCE_EXHAUSTED if only unloading models
  // could make enough. `what` starts the message. Shrinking never fails.
  absl::Status Resize(int64_t bytes, absl::string_view what) const;
  // Records memory that is held already.
  void Set(int64_t bytes) const;
  int64_t bytes() const;

 private:
  struct State;

  std::shared_ptr<State> state_;
};

// Whether the status is a refusal from MemoryClaim::Resize. Annotate drops the mark.
bool IsOutOfMemory(const absl::Status& status);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_API_MEMORY_LEDGER_H_
