#ifndef INFERRY_ENGINE_TUNING_KERNEL_CHECK_H_
#define INFERRY_ENGINE_TUNING_KERNEL_CHECK_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/kernels/kernel_set.h"
#include "engine/session/model.h"
#include "engine/session/session.h"

namespace inferry {

struct WrongResult {
  std::optional<int> node;  // None if only the model's outputs differ, when layers run together.
  double error;             // The largest, over the largest value that was expected.
};

// Runs `batch` on noise, and compares one node of each of the set's variants with its reference. It
// looks for a faulty driver, so it lets through what rounding might explain: VerifyLayers is
// strict. `model` has the data that the session's copy of it has lost.
absl::StatusOr<std::vector<WrongResult>> CheckKernels(Session& session, const Model& model,
                                                      const KernelSet& set,
                                                      const BatchShape& batch);

}  // namespace inferry

#endif  // INFERRY_ENGINE_TUNING_KERNEL_CHECK_H_
