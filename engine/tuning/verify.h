#ifndef INFERRY_ENGINE_TUNING_VERIFY_H_
#define INFERRY_ENGINE_TUNING_VERIFY_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/kernels/tuning.h"
#include "engine/opencl/device.h"
#include "engine/session/model.h"
#include "engine/tensor/element_type.h"
#include "engine/tensor/tensor.h"

namespace inferry {

struct Difference {
  // For floats, the largest gap over the reference's largest magnitude (at least 1). Otherwise the
  // largest gap in stored values.
  double error = 0;
  double tolerance = 0;  // 1e-4 for FP32, one ULP or level for FP16 and quantized, else 0.

  bool ok() const { return error <= tolerance; }
};

Difference Compare(const Tensor& actual, const Tensor& expected, const ElementType& type);

struct LayerResult {
  int step;
  std::string op;
  NamedTensor output;  // As the device computed it.
  Difference difference;
};

// Runs one item on the device a layer at a time, and each layer's reference on that layer's device
// inputs. So the first layer that differs is the one at fault. The kernels follow from the model's
// options and `tuning`, with no fallback.
//
// That skips row tiling, so the model is also run as it is served. If the two runs' outputs differ,
// a last entry with step -1 reports it.
absl::StatusOr<std::vector<LayerResult>> VerifyLayers(Device& device, const Model& model,
                                                      absl::Span<const NamedTensor> inputs,
                                                      const Tuning& tuning = {});

}  // namespace inferry

#endif  // INFERRY_ENGINE_TUNING_VERIFY_H_
