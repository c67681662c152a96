#ifndef INFERRY_SCHEDULER_WORKER_CHECK_MODEL_H_
#define INFERRY_SCHEDULER_WORKER_CHECK_MODEL_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/device/kernel_options.h"
#include "engine/session/model.h"

namespace inferry {

// A model with one layer of each heavy kind, each between an input and an output of its own.
struct CheckModel {
  static absl::StatusOr<CheckModel> Create(const KernelOptions& kernels);

  // The place in `layers` of the one that this tensor leads to or from, or else -1.
  int LayerOf(absl::string_view tensor) const;
  // Whether the layer itself writes it, and not a step around the layer.
  static bool IsLayersOwn(absl::string_view tensor);

  Model model;
  std::vector<std::string> layers;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_WORKER_CHECK_MODEL_H_
