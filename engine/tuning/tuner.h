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
  double time_ratio = 1;  // Over the defaults', measured anew after the choice.
};

// Times the family, the storage and the work-group size unless the model's options fix them, then
// each layer's ways and several sizes of bands. Each runs `rounds` times in turns with the best so
// far, and what is clearly faster is kept. It holds two sessions at a time.
absl::StatusOr<TuningResult> Tune(Device& device, const Model& model, const BatchShape& batch,
                                  int rounds);

}  // namespace inferry

#endif  // INFERRY_ENGINE_TUNING_TUNER_H_
