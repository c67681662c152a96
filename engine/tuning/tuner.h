#ifndef INFERRY_ENGINE_TUNING_TUNER_H_
#define INFERRY_ENGINE_TUNING_TUNER_H_

#include "absl/status/statusor.h"
#include "engine/kernels/tuning.h"
#include "engine/opencl/device.h"
#include "engine/session/model.h"
#include "engine/tensor/batch_layout.h"

namespace inferry {

struct TuningResult {
  Tuning tuning;
  double time_ratio = 1;  // Tuned over default time, measured afresh.
};

// Times the backend, storage and work-group size unless the model's options fix them, then each
// layer's candidates and several row tile sizes. Each runs `rounds` times, alternating with the
// best so far, and is kept if clearly faster. Holds two sessions at a time.
absl::StatusOr<TuningResult> Tune(Device& device, const Model& model, const BatchShape& batch,
                                  int rounds);

}  // namespace inferry

#endif  // INFERRY_ENGINE_TUNING_TUNER_H_
