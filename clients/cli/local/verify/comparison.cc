#include "clients/cli/local/verify/comparison.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "engine/tensor/element_type.h"

namespace inferry {
namespace {

Shape IndexAt(int64_t position, Shape shape) {
  for (int axis = Rank(shape) - 1; axis >= 0; --axis)
    position /= std::exchange(shape[axis], position % shape[axis]);
  return shape;
}

void Add(int64_t item, const Tensor& actual, const Tensor& expected, Tolerance tolerance,
         Comparison& comparison) {
  const std::vector<double> got = ToDoubles(actual);
  const std::vector<double> wanted = ToDoubles(expected);
  for (int64_t i = 0; i < std::ssize(got); ++i) {
    const bool is_equal = got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
    const double gap = std::abs(got[i] - wanted[i]);
    const double error = is_equal ? 0 : std::isnan(gap) ? INFINITY : gap;
    const double allowed = std::isfinite(wanted[i])
                               ? tolerance.absolute + tolerance.relative * std::abs(wanted[i])
                               : 0;
    comparison.largest_error = std::max(comparison.largest_error, error);
    if (error > allowed) ++comparison.mismatches;
    if (!comparison.worst || error - allowed > comparison.worst->excess) {
      comparison.worst = {
          item,           IndexAt(i, actual.shape()), comparison.elements + i, got[i], wanted[i],
          error - allowed};
    }
  }
  comparison.elements += std::ssize(got);
}

}  // namespace

std::string Comparison::ToString() const {
  if (mismatches == 0 || !worst) {
    return absl::StrFormat("output %s: all %d elements match; the largest error is %.3g",
                           Quoted(output), elements, largest_error);
  }
  return absl::StrFormat(
      "output %s: %d of %d elements differ; the worst is number %d, in item %d at %s: %.7g where "
      "%.7g is expected",
      Quoted(output), mismatches, elements, worst->position, worst->item,
      inferry::ToString(worst->index), worst->actual, worst->expected);
}

Json Comparison::ToJson() const {
  Json json = {{"output", output},
               {"elements", elements},
               {"mismatches", mismatches},
               {"largest_error", largest_error}};
  if (worst) {
    json["worst"] = {{"position", worst->position},
                     {"item", worst->item},
                     {"index", worst->index},
                     {"actual", worst->actual},
                     {"expected", worst->expected}};
  }
  return json;
}

absl::StatusOr<std::vector<Comparison>> CompareItems(absl::Span<const Item> actual,
                                                     absl::Span<const Item> expected,
                                                     const Tolerances& tolerances) {
  if (actual.size() != expected.size())
    return InvalidArgument("--input has ", actual.size(), " items, and --expect has ",
                           expected.size());
  std::vector<Comparison> comparisons(actual[0].size());
  for (int64_t item = 0; item < std::ssize(actual); ++item) {
    for (size_t i = 0; i < comparisons.size(); ++i) {
      const auto& [name, tensor] = actual[item][i];
      const Tensor& wanted = expected[item][i].tensor;
      if (tensor.shape() != wanted.shape()) {
        return InvalidArgument("output ", Quoted(name), " of item ", item, " has shape ",
                               ToString(tensor.shape()), " where ", ToString(wanted.shape()),
                               " is expected");
      }
      comparisons[i].output = name;
      Add(item, tensor, wanted, IsIntegral(tensor.dtype()) ? tolerances.wholes : tolerances.reals,
          comparisons[i]);
    }
  }
  return comparisons;
}

}  // namespace inferry
