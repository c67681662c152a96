#ifndef INFERRY_CLIENTS_CLI_LOCAL_VERIFY_COMPARISON_H_
#define INFERRY_CLIENTS_CLI_LOCAL_VERIFY_COMPARISON_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "clients/cli/io/json.h"
#include "clients/cli/local/verify/bench_files.h"

namespace inferry {

// As numpy.isclose: |actual - expected| <= absolute + relative * |expected|. Two NaNs are equal.
struct Tolerance {
  double relative;
  double absolute;
};
struct Tolerances {
  Tolerance reals;
  Tolerance wholes;
};

// One output over all items.
struct Comparison {
  // The element that is furthest over its tolerance, or else closest to exceeding it.
  struct Worst {
    int64_t item;
    Shape index;
    int64_t position;  // Flat index across all items.
    double actual;
    double expected;
    double excess;
  };

  std::string output;
  int64_t elements = 0;
  int64_t mismatches = 0;
  double largest_error = 0;
  std::optional<Worst> worst;

  std::string ToString() const;
  Json ToJson() const;
};

absl::StatusOr<std::vector<Comparison>> CompareItems(absl::Span<const Item> actual,
                                                     absl::Span<const Item> expected,
                                                     const Tolerances& tolerances);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_LOCAL_VERIFY_COMPARISON_H_
