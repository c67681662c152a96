#ifndef INFERRY_SCHEDULER_WORKER_CHECK_MODEL_H_
#define INFERRY_SCHEDULER_WORKER_CHECK_MODEL_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/device/kernel_options.h"
#include "engine/session/model.h"

namespace inferry {

// A synthetic model with one layer of each expensive kind, each with its own inputs and output.
struct CheckModel {
  static absl::StatusOr<CheckModel> Create(const KernelOptions& kernels);

  // Returns the index in `layers` of the layer that the tensor belongs to, or -1.
  int LayerOf(absl::string_view tensor) const;
  // Whether the layer itself writes the tensor, rather than a step added around it.
  static bool IsLayersOwn(absl::string_view tensor);

  Model model;
  std::vector<std::string> layers;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_WORKER_CHECK_MODEL_H_
