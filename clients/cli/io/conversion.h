#ifndef INFERRY_CLIENTS_CLI_IO_CONVERSION_H_
#define INFERRY_CLIENTS_CLI_IO_CONVERSION_H_

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/tensor/signature.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// Converts arrays from users' files to a model's input types and shapes.

// Converts among floats, or among integers and bools, if every value fits. Going from one kind to
// the other would need a scale, and is refused.
absl::StatusOr<Tensor> ConvertType(const Tensor& tensor, DType dtype);

// Returns one array for each of `specs`, in order. Arrays match by name, or by position if they are
// unnamed or have NumPy's arr_0, arr_1 and so on. A single array always matches a single spec.
absl::StatusOr<std::vector<Tensor>> MatchArrays(absl::Span<const NamedTensor> arrays,
                                                absl::Span<const TensorSpec> specs);

// Whether `shape` would match `spec` with a leading 1 added.
bool LacksBatchAxis(const Shape& shape, const TensorSpec& spec);

// Matches and converts the arrays, and adds a missing batch axis.
absl::StatusOr<std::vector<NamedTensor>> FitToInputs(absl::Span<const NamedTensor> arrays,
                                                     absl::Span<const TensorSpec> inputs);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_IO_CONVERSION_H_
