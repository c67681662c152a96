#include "engine/kernels/cpu/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <mutex>
#include <system_error>
#include <thread>

namespace inferry {
namespace {

// Long enough for a caller's loop to come back, and about what a wake-up would delay it.
constexpr std::chrono::microseconds kSpinTime(60);

// A yield takes about half a microsecond, which the shortest runs would notice.
constexpr std::chrono::microseconds kBusyTime(8);

// Returns the first value other than `old`. Yielding lets a thread that shares the core go first.
uint32_t AwaitChange(const std::atomic<uint32_t>& word, uint32_t old) {
  const auto start = std::chrono::steady_clock::now();
  while (word == old) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > kSpinTime) break;
    if (waited > kBusyTime) std::this_thread::yield();
  }
  word.wait(old);
  return word;
}

// Linux may wake a thread on its waker's core, and leave both there for many runs while another
// core idles.
void LeaveCore(int core) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(core, &others);
  if (sched_setaffinity(0, sizeof(others), &others) == 0)
    sched_setaffinity(0, sizeof(allowed), &allowed);
}

class ThreadPool {
 public:
  void Run(int threads, absl::FunctionRef<void(int)> work) {
    const std::lock_guard turn(mutex_);
    if (helpers_ < threads - 1) StartHelpers(threads - 1);
    work_ = &work;
    threads_ = threads;
    callers_core_.store(sched_getcpu(), std::memory_order_relaxed);
    attendance_ = kOpen;
    ++job_;
    job_.notify_all();
    work(0);
    for (uint32_t present = attendance_ -= kOpen; present != 0;)
      present = AwaitChange(attendance_, present);
  }

 private:
  static constexpr uint32_t kOpen = 1U << 31;

  void StartHelpers(int count) {
    // Signals belong to the program's own threads.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    try {
      for (; helpers_ < count; ++helpers_)
        std::thread(&ThreadPool::Help, this, helpers_ + 1, job_.load()).detach();
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  [[noreturn]] void Help(int index, uint32_t job) {
    while (true) {
      job = AwaitChange(job_, job);
      if (const int core = sched_getcpu(); core == callers_core_) LeaveCore(core);
      uint32_t present = attendance_;
      while (present >= kOpen && !attendance_.compare_exchange_weak(present, present + 1)) {
      }
      if (present < kOpen) continue;
      if (index < threads_) (*work_)(index);
      if (--attendance_ == 0) attendance_.notify_one();
    }
  }

  std::mutex mutex_;
  int helpers_ = 0;
  const absl::FunctionRef<void(int)>* work_ = nullptr;
  int threads_ = 0;
  std::atomic<int> callers_core_ = 0;
  std::atomic<uint32_t> job_ = 0;
  std::atomic<uint32_t> attendance_ = 0;  // The helpers at work, plus kOpen while more may join.
};

}  // namespace

void RunWithHelpers(int threads, absl::FunctionRef<void(int)> work) {
  static auto* const pool = new ThreadPool;  // Its threads outlive main.
  threads == 1 ? work(0) : pool->Run(threads, work);
}

void CopyWithHelpers(int threads, absl::Span<const std::byte> from, std::byte* to) {
  constexpr size_t kSmallestPart = 64 << 10;
  const int parts =
      static_cast<int>(std::clamp<size_t>(from.size() / kSmallestPart, 1, std::min(threads, 32)));
  std::atomic<uint32_t> taken = 0;
  RunWithHelpers(parts, [&](int self) {
    for (int i = 0; i < parts; ++i) {
      const int part = (self + i) % parts;
      if ((taken.fetch_or(1U << part) >> part & 1) != 0) continue;
      const size_t first = from.size() * part / parts;
      std::copy_n(from.data() + first, from.size() * (part + 1) / parts - first, to + first);
    }
  });
}

}  // namespace inferry
