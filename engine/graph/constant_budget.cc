#include "engine/graph/constant_budget.h"

#include "absl/strings/str_format.h"

namespace inferry {
namespace {

#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
constexpr double kBaseSteps = 1 << 18;  // A fuzz run at the real limit costs 100,000 others.
#else
constexpr double kBaseSteps = 1 << 27;
#endif
// Weights of 2 bits are widened, scaled and transposed.
constexpr double kStepsPerByte = 64;

}  // namespace

void ConstantBudget::AllowForFile(size_t bytes) {
  limit_ += (limit_ == 0 ? kBaseSteps : 0) + kStepsPerByte * static_cast<double>(bytes);
}

bool ConstantBudget::Spend(double steps) {
  spent_ += steps;
  return limit_ == 0 || spent_ <= limit_;
}

absl::Status ConstantBudget::status() const {
  if (limit_ == 0 || spent_ <= limit_) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrFormat(
      "working out the model's constants takes %.0f steps or more, and the limit for a file of its "
      "size is %.0f; export it with its constants folded",
      spent_, limit_));
}

}  // namespace inferry
