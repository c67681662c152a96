#include "server/servable/fan_out.h"

#include <memory>
#include <mutex>
#include <utility>

namespace inferry {
namespace {

struct Steps {
  Steps(size_t count, size_t window, std::function<void(size_t, StepDone)> start, StepDone done)
      : count(count), window(window), start(std::move(start)), done(std::move(done)) {}

  const size_t count;
  const size_t window;
  const std::function<void(size_t, StepDone)> start;
  const StepDone done;
  std::mutex mutex;  // Guards the rest.
  size_t started = 0;
  size_t running = 0;
  bool is_starting = false;  // One call at a time starts steps, so that the stack stays shallow.
  absl::Status status;
};

void Advance(const std::shared_ptr<Steps>& steps, size_t ended, const absl::Status& status) {
  std::unique_lock lock(steps->mutex);
  steps->running -= ended;
  steps->status.Update(status);
  if (std::exchange(steps->is_starting, true)) return;
  while (steps->status.ok() && steps->started < steps->count && steps->running < steps->window) {
    const size_t index = steps->started++;
    ++steps->running;
    lock.unlock();
    steps->start(index, std::bind_front(Advance, steps, 1));
    lock.lock();
  }
  steps->is_starting = false;
  if (steps->running > 0) return;
  lock.unlock();
  steps->done(steps->status);
}

}  // namespace

void FanOut(size_t count, size_t window, std::function<void(size_t index, StepDone)> start,
            StepDone done) {
  Advance(std::make_shared<Steps>(count, window, std::move(start), std::move(done)), 0,
          absl::OkStatus());
}

}  // namespace inferry
