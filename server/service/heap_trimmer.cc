#include "server/service/heap_trimmer.h"

#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <utility>

namespace inferry {
namespace {

// Below this, faulting the pages in again would cost more than they are worth.
constexpr int64_t kBurstBytes = int64_t{64} << 20;
constexpr int64_t kNotableBytes = int64_t{2} << 20;
constexpr std::chrono::seconds kPeriod(1);
constexpr int kCalmPeriods = 3;

}  // namespace

HeapTrimmer::~HeapTrimmer() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void HeapTrimmer::Count(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  held_bytes_ += bytes;
  const bool was_calm = peak_bytes_ < kNotableBytes;
  peak_bytes_ = std::max(peak_bytes_, held_bytes_);
  if (was_calm && peak_bytes_ >= kNotableBytes) changed_.notify_one();
}

void HeapTrimmer::Loop() {
  std::unique_lock lock(mutex_);
  for (int64_t highest = 0, calm_periods = 0;;) {
    if (highest < kNotableBytes)
      changed_.wait(lock, [&] { return stopping_ || peak_bytes_ >= kNotableBytes; });
    if (changed_.wait_for(lock, kPeriod, [&] { return stopping_; })) return;
    const int64_t peak = std::exchange(peak_bytes_, held_bytes_);
    highest = std::max(highest, peak);
    calm_periods = 2 * peak < highest ? calm_periods + 1 : 0;
    // A steady load keeps its pages, unless it is large. The last trim waits for the answers to go.
    if (calm_periods == kCalmPeriods) {
      highest = peak;
    } else if (highest < kBurstBytes) {
      continue;
    }
    lock.unlock();
    malloc_trim(0);
    lock.lock();
  }
}

void TuneHeapForRequests([[maybe_unused]] int64_t memory_limit) {
#ifdef M_ARENA_MAX
  // With an arena for each thread, each comes to keep room for the largest request it has
  // seen.
  mallopt(M_ARENA_MAX, 1);
#endif
#ifdef M_TRIM_THRESHOLD
  // The values that glibc's own rise to, but only after a large block. Without them the heap
  // shrinks after each request, and the next one faults its pages in again.
  constexpr int64_t kSmallLimit = int64_t{1} << 30;
  const int64_t share = memory_limit / (memory_limit < kSmallLimit ? 2048 : 256);
  const auto largest = static_cast<int>(std::min<int64_t>(sizeof(size_t) * 4 << 20, share));
  mallopt(M_MMAP_THRESHOLD, largest);
  mallopt(M_TRIM_THRESHOLD, 2 * largest);
#endif
}

}  // namespace inferry
