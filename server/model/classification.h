#ifndef INFERRY_SERVER_MODEL_CLASSIFICATION_H_
#define INFERRY_SERVER_MODEL_CLASSIFICATION_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/tensor/tensor.h"

namespace inferry {

inline constexpr int64_t kMostClasses = 65536;

struct Classes {
  Shape shape;
  std::string bytes;  // A BYTES tensor in raw form.
};

// Triton's classification extension: the `count` highest scores, of each row if `by_rows`, as
// "score:index" or "score:index:label". Ties go to the lower index, and NaN comes last.
absl::StatusOr<Classes> Classify(const Tensor& scores, bool by_rows, uint64_t count,
                                 const std::vector<std::string>& labels);

}  // namespace inferry

#endif  // INFERRY_SERVER_MODEL_CLASSIFICATION_H_
