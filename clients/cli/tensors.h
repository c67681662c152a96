#ifndef INFERRY_CLIENTS_CLI_TENSORS_H_
#define INFERRY_CLIENTS_CLI_TENSORS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/core/signature.h"
#include "engine/core/tensor.h"

namespace inferry {

// The values of --shape: one for each of `inputs`.
absl::StatusOr<std::vector<Shape>> ParseShapes(absl::Span<const std::string> texts,
                                               absl::Span<const TensorSpec> inputs);

// The same values every time: floats from 0 to 1, and zeros for other types.
void FillWithNoise(Tensor& tensor);

// Empty for FP16, which has no C++ type.
std::vector<double> ToDoubles(const Tensor& tensor);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_TENSORS_H_
