#ifndef INFERRY_ENGINE_TUNING_KERNEL_CHECK_H_
#define INFERRY_ENGINE_TUNING_KERNEL_CHECK_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/kernels/kernel_set.h"
#include "engine/session/model.h"
#include "engine/session/session.h"

namespace inferry {

struct WrongResult {
  std::optional<int> node;  // Nullopt if only the fused run's outputs differ.
  double error;             // The largest error over the largest expected value.
};

// Runs `batch` on noise, and compares one node of each of the set's variants with its reference. It
// looks for a faulty driver, so it tolerates what rounding might explain; VerifyLayers is strict.
// `model` supplies the constants that the session has dropped.
absl::StatusOr<std::vector<WrongResult>> CheckKernels(Session& session, const Model& model,
                                                      const KernelSet& set,
                                                      const BatchShape& batch);

}  // namespace inferry

#endif  // INFERRY_ENGINE_TUNING_KERNEL_CHECK_H_
