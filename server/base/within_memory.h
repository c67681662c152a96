#ifndef INFERRY_SERVER_BASE_WITHIN_MEMORY_H_
#define INFERRY_SERVER_BASE_WITHIN_MEMORY_H_

#include <new>

#include "absl/status/status.h"

namespace inferry {

// Runs a step whose allocations depend on client input, so that bad_alloc fails only that request.
template <typename Step>
auto WithinMemory(Step step) -> decltype(step()) {
  try {
    return step();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("there is not enough memory for this request");
  }
}

}  // namespace inferry

#endif  // INFERRY_SERVER_BASE_WITHIN_MEMORY_H_
