#include "server/service/heap_trimmer.h"

#include <malloc.h>

#include <algorithm>
#include <chrono>

namespace inferry {
namespace {

// Below this, faulting the pages in again would cost more than they are worth.
constexpr int64_t kBurstBytes = int64_t{64} << 20;
constexpr std::chrono::seconds kPeriod(1);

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
  if (had_burst_ || held_bytes_ < kBurstBytes) return;
  had_burst_ = true;
  changed_.notify_one();
}

void HeapTrimmer::Loop() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return stopping_ || had_burst_; });
    // The last trim comes a whole period after the requests have gone.
    had_burst_ = held_bytes_ >= kBurstBytes / 8;
    if (changed_.wait_for(lock, kPeriod, [&] { return stopping_; })) return;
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
  const auto largest =
      static_cast<int>(std::min<int64_t>(sizeof(size_t) * 4 << 20, memory_limit / 256));
  mallopt(M_MMAP_THRESHOLD, largest);
  mallopt(M_TRIM_THRESHOLD, 2 * largest);
#endif
}

}  // namespace inferry
