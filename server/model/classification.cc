#include "server/model/classification.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "engine/base/status_macros.h"
#include "engine/tensor/element_type.h"
#include "engine/tensor/string_elements.h"

namespace inferry {
namespace {

template <typename T>
void AppendRow(absl::Span<const T> scores, size_t count, const std::vector<std::string>& labels,
               std::string& bytes) {
  std::vector<uint32_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::partial_sort(order, order.begin() + count, [&](uint32_t a, uint32_t b) {
    if (std::isnan(scores[a]) != std::isnan(scores[b])) return std::isnan(scores[b]);
    return scores[a] > scores[b] || (!(scores[a] < scores[b]) && a < b);
  });
  for (const uint32_t index : absl::MakeSpan(order).first(count)) {
    std::string text;
    if constexpr (std::is_floating_point_v<T>) {
      text = absl::StrFormat("%f:%d", scores[index], index);
    } else {
      text = absl::StrCat(+scores[index], ":", index);
    }
    if (index < labels.size() && !labels[index].empty()) absl::StrAppend(&text, ":", labels[index]);
    AppendElement(text, bytes);
  }
}

}  // namespace

absl::StatusOr<Classes> Classify(const Tensor& scores, bool by_rows, uint64_t count,
                                 const std::vector<std::string>& labels) {
  if (scores.dtype() == DType::kFloat16) return Classify(ToFloats(scores), by_rows, count, labels);
  by_rows &= Rank(scores.shape()) > 0;
  const int64_t rows = by_rows ? scores.shape()[0] : 1;
  const int64_t width = ElementCount(absl::MakeConstSpan(scores.shape()).subspan(by_rows ? 1 : 0));
  const auto kept = static_cast<int64_t>(std::min<uint64_t>(count, width));
  if (rows * kept > kMostClasses)
    return InvalidArgument("the classification would have ", rows * kept,
                           " entries and the limit is ", kMostClasses);
  Classes classes{by_rows ? Shape{rows, kept} : Shape{kept}};
  VisitNumberType(scores.dtype(), [&]<typename T>(T) {
    for (int64_t row = 0; row < rows; ++row)
      AppendRow(scores.values<T>().subspan(row * width, width), kept, labels, classes.bytes);
  });
  return classes;
}

}  // namespace inferry
