#include "scheduler/api/memory_ledger.h"

#include <algorithm>
#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/str_format.h"

namespace inferry {
namespace {

constexpr char kOutOfMemoryMark[] = "inferry/out-of-memory";

double Mebibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace

int64_t MemoryLedger::claimed() const {
  const std::lock_guard lock(mutex_);
  return claimed_;
}

int64_t MemoryLedger::spare() const { return std::max<int64_t>(limit_ - reserve() - claimed(), 0); }

absl::Status MemoryLedger::Take(const std::string& account, int64_t bytes, absl::string_view what) {
  const std::lock_guard lock(mutex_);
  const auto held_by = [&](const std::string& name) {
    const auto found = accounts_.find(name);
    return found == accounts_.end() ? 0 : found->second;
  };
  const auto fits = [&](int64_t left, int64_t held) {
    return left >= reserve() || held + bytes <= left / 2;
  };
  if (fits(limit_ - claimed_ - bytes, held_by(account))) {
    Book(account, bytes);
    return absl::OkStatus();
  }
  const bool may_fit_later = fits(limit_ - held_by(MemoryClaim::kResident) - bytes, 0);
  absl::Status status(
      may_fit_later ? absl::StatusCode::kUnavailable : absl::StatusCode::kResourceExhausted,
      absl::StrFormat(
          "%s needs %.1f MiB more, and %.0f of the %.0f MiB that memory_limit_mb allows "
          "are in use; %s",
          what, Mebibytes(bytes), Mebibytes(claimed_), Mebibytes(limit_),
          may_fit_later ? "try again later" : "send less, or raise the limit"));
  status.SetPayload(kOutOfMemoryMark, absl::Cord());
  return status;
}

void MemoryLedger::Adjust(const std::string& account, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  Book(account, bytes);
}

void MemoryLedger::Book(const std::string& account, int64_t bytes) {
  claimed_ += bytes;
  int64_t& held = accounts_[account];
  held += bytes;
  if (held == 0) accounts_.erase(account);
}

struct MemoryClaim::State {
  ~State() {
    if (bytes != 0) ledger->Adjust(account, -bytes);
  }

  std::shared_ptr<MemoryLedger> ledger;
  std::string account;
  std::mutex mutex;
  int64_t bytes = 0;  // Guarded by `mutex`.
};

MemoryClaim::MemoryClaim(std::shared_ptr<MemoryLedger> ledger, std::string account)
    : state_(std::make_shared<State>()) {
  state_->ledger = std::move(ledger);
  state_->account = std::move(account);
}

MemoryClaim MemoryClaim::Sibling() const {
  return state_ == nullptr ? MemoryClaim() : MemoryClaim(state_->ledger, state_->account);
}

absl::Status MemoryClaim::Resize(int64_t bytes, absl::string_view what) const {
  if (state_ == nullptr) return absl::OkStatus();
  const std::lock_guard lock(state_->mutex);
  const int64_t growth = bytes - state_->bytes;
  if (growth < 0) state_->ledger->Adjust(state_->account, growth);
  absl::Status status =
      growth > 0 ? state_->ledger->Take(state_->account, growth, what) : absl::OkStatus();
  if (status.ok()) state_->bytes = bytes;
  return status;
}

void MemoryClaim::Set(int64_t bytes) const {
  if (state_ == nullptr) return;
  const std::lock_guard lock(state_->mutex);
  state_->ledger->Adjust(state_->account, bytes - std::exchange(state_->bytes, bytes));
}

int64_t MemoryClaim::bytes() const {
  if (state_ == nullptr) return 0;
  const std::lock_guard lock(state_->mutex);
  return state_->bytes;
}

bool IsOutOfMemory(const absl::Status& status) {
  return status.GetPayload(kOutOfMemoryMark).has_value();
}

}  // namespace inferry
