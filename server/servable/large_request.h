#ifndef INFERRY_SERVER_SERVABLE_LARGE_REQUEST_H_
#define INFERRY_SERVER_SERVABLE_LARGE_REQUEST_H_

#include <cstdint>
#include <functional>

#include "scheduler/api/request.h"
#include "scheduler/supervisor/hosted_model.h"
#include "server/servable/servable.h"

namespace inferry {

inline constexpr int64_t kMostRequestRows = 65536;

using SubmitPart = std::function<void(const Request& part, InferDone done)>;

int64_t RowsPerPart(const HostedModel& model, const BatchShape& shape);

struct PartSizes {
  int64_t rows;
  int64_t window;
};

// Runs a request of more rows than a batch has as parts, and joins their answers. At most `window`
// parts wait or run at a time, so other requests get their turns in between. `done` is called once
// no part reads the inputs any more.
void RunInParts(const HostedModel& model, Request whole, PartSizes sizes, MemoryClaim answer_memory,
                SubmitPart submit, InferDone done);

}  // namespace inferry

#endif  // INFERRY_SERVER_SERVABLE_LARGE_REQUEST_H_
