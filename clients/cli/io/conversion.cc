#include "clients/cli/io/conversion.h"

#include <algorithm>
#include <cmath>

#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "engine/tensor/element_type.h"

namespace inferry {
namespace {

absl::Status DoesNotFit(double value, size_t index, DType dtype) {
  return InvalidArgument("element ", index, " is ", value, ", which ", NameOf(dtype),
                         " cannot hold");
}

absl::StatusOr<Tensor> ConvertFloats(const Tensor& tensor, DType dtype) {
  const std::vector<double> given = ToDoubles(tensor);
  // Magnitudes from here up round to infinity.
  const double limit = dtype == DType::kFloat16   ? 65520
                       : dtype == DType::kFloat32 ? 0x1.ffffffp127
                                                  : INFINITY;
  const auto large = std::ranges::find_if(
      given, [&](double value) { return std::isfinite(value) && std::abs(value) >= limit; });
  if (large != given.end()) return DoesNotFit(*large, large - given.begin(), dtype);
  return FromDoubles(dtype, tensor.shape(), given);
}

absl::StatusOr<Tensor> ConvertIntegers(const Tensor& tensor, DType dtype) {
  Tensor result(dtype, tensor.shape());
  StoreIntegers(ToIntegers(tensor), result);
  // A value that wrapped differs from the original even as a double.
  const std::vector<double> given = ToDoubles(tensor);
  const std::vector<double> kept = ToDoubles(result);
  const auto changed = std::ranges::mismatch(given, kept).in1;
  if (changed != given.end()) return DoesNotFit(*changed, changed - given.begin(), dtype);
  return result;
}

}  // namespace

absl::StatusOr<Tensor> ConvertType(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  if (IsIntegral(tensor.dtype()) != IsIntegral(dtype)) {
    return InvalidArgument("has type ", NameOf(tensor.dtype()), "; the model takes ", NameOf(dtype),
                           ", so scale and convert it first");
  }
  return IsIntegral(dtype) ? ConvertIntegers(tensor, dtype) : ConvertFloats(tensor, dtype);
}

absl::StatusOr<std::vector<Tensor>> MatchArrays(absl::Span<const NamedTensor> arrays,
                                                absl::Span<const TensorSpec> specs) {
  const bool is_lone = arrays.size() == 1 && specs.size() == 1;
  std::vector<Tensor> matched;
  for (size_t i = 0; i < specs.size(); ++i) {
    const auto* found = std::ranges::find(arrays, specs[i].name, &NamedTensor::name);
    if (found == arrays.end() && arrays.size() == specs.size() &&
        (is_lone || arrays[i].name.empty() || arrays[i].name == absl::StrCat("arr_", i)))
      found = &arrays[i];
    if (found == arrays.end()) {
      const bool is_npy = arrays.size() == 1 && arrays[0].name.empty();
      return InvalidArgument("no array is named ", Quoted(specs[i].name), "; the model has ",
                             QuotedNames(specs),
                             is_npy           ? ", which one .npz file can hold"
                             : arrays.empty() ? ", and the file is empty"
                                              : ", and the file has " + QuotedNames(arrays));
    }
    matched.push_back(found->tensor);
  }
  return matched;
}

bool LacksBatchAxis(const Shape& shape, const TensorSpec& spec) {
  Shape batched = shape;
  batched.insert(batched.begin(), 1);
  return Compatible(batched, spec.shape);
}

absl::StatusOr<std::vector<NamedTensor>> FitToInputs(absl::Span<const NamedTensor> arrays,
                                                     absl::Span<const TensorSpec> inputs) {
  ASSIGN_OR_RETURN(const std::vector<Tensor> matched, MatchArrays(arrays, inputs));
  std::vector<NamedTensor> fitted;
  for (size_t i = 0; i < inputs.size(); ++i) {
    ASSIGN_OR_RETURN(const Tensor tensor, Annotate(ConvertType(matched[i], inputs[i].dtype),
                                                   "input " + Quoted(inputs[i].name)));
    Shape shape = tensor.shape();
    if (LacksBatchAxis(shape, inputs[i])) shape.insert(shape.begin(), 1);
    fitted.push_back({inputs[i].name, tensor.Reshaped(shape)});
  }
  return fitted;
}

}  // namespace inferry
