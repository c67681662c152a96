#ifndef INFERRY_CLIENTS_CLI_IO_CONVERSION_H_
#define INFERRY_CLIENTS_CLI_IO_CONVERSION_H_

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/tensor/signature.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// From arrays as people save them to what a model takes.

// Converts among floats, or among integers and bools, if every value fits. Going from one kind to
// the other would need a scale, and is refused.
absl::StatusOr<Tensor> ConvertType(const Tensor& tensor, DType dtype);

// Gives one array for each of `specs`, in their order. Arrays count by name, or else, if they have
// none or only NumPy's arr_0, arr_1 and so on, by position. A lone one suits a lone spec.
absl::StatusOr<std::vector<Tensor>> MatchArrays(absl::Span<const NamedTensor> arrays,
                                                absl::Span<const TensorSpec> specs);

// Whether `shape` is that of `spec` less a first axis that may be 1.
bool LacksBatchAxis(const Shape& shape, const TensorSpec& spec);

// Matches and converts the arrays, and adds a missing batch axis.
absl::StatusOr<std::vector<NamedTensor>> FitToInputs(absl::Span<const NamedTensor> arrays,
                                                     absl::Span<const TensorSpec> inputs);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_IO_CONVERSION_H_
