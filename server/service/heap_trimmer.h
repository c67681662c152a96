#ifndef INFERRY_SERVER_SERVICE_HEAP_TRIMMER_H_
#define INFERRY_SERVER_SERVICE_HEAP_TRIMMER_H_

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>

namespace inferry {

// Gives free memory back to the system during and after a burst. Small allocations among the
// requests' large ones would otherwise keep all of it for good. Thread-safe.
class HeapTrimmer {
 public:
  HeapTrimmer() : thread_(&HeapTrimmer::Loop, this) {}
  ~HeapTrimmer();

  // The memory that requests hold has changed by so much.
  void Count(int64_t bytes);

 private:
  void Loop();

  std::mutex mutex_;  // Guards the next three.
  int64_t held_bytes_ = 0;
  int64_t peak_bytes_ = 0;  // In this period.
  bool stopping_ = false;
  std::condition_variable changed_;
  std::thread thread_;
};

// Call it before any thread starts. Under a small limit, the heap keeps less free memory.
void TuneHeapForRequests(int64_t memory_limit = INT64_MAX);

}  // namespace inferry

#endif  // INFERRY_SERVER_SERVICE_HEAP_TRIMMER_H_
