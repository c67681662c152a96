#ifndef INFERRY_SERVER_SERVABLE_FAN_OUT_H_
#define INFERRY_SERVER_SERVABLE_FAN_OUT_H_

#include <cstddef>
#include <functional>

#include "absl/status/status.h"

namespace inferry {

using StepDone = std::function<void(absl::Status)>;

// Runs `count` asynchronous steps in order, at most `window` at a time. After a failure no more
// start. `done` gets the first failure, once no step is running.
void FanOut(size_t count, size_t window, std::function<void(size_t index, StepDone)> start,
            StepDone done);

}  // namespace inferry

#endif  // INFERRY_SERVER_SERVABLE_FAN_OUT_H_
