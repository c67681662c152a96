#include "engine/simulation/number_format.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "engine/tensor/element_type.h"

namespace inferry {
namespace {

constexpr double kLargestHalf = 65504;
constexpr int kWidest = 128;

// In the enums' order.
constexpr std::array kRoundings = {"TRN",         "TRN_ZERO", "RND",     "RND_ZERO",
                                   "RND_MIN_INF", "RND_INF",  "RND_CONV"};
constexpr std::array kOverflows = {"WRAP", "SAT", "SAT_ZERO", "SAT_SYM"};

template <typename Enum>
absl::Status SetMode(absl::string_view text, absl::Span<const char* const> names, Enum& mode) {
  const auto* found = std::ranges::find(names, absl::StripPrefix(text, "AP_"));
  if (found == names.end())
    return InvalidArgument("the mode ", Quoted(text), " is none of AP_",
                           absl::StrJoin(names, ", AP_"));
  mode = static_cast<Enum>(found - names.begin());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<NumberFormat::Fixed> NumberFormat::ParseFixed(absl::string_view text) {
  Fixed fixed;
  absl::ConsumePrefix(&text, "AP_");
  fixed.is_signed = !absl::ConsumePrefix(&text, "U");
  const bool is_framed = absl::ConsumePrefix(&text, "FIXED<") && absl::ConsumeSuffix(&text, ">");
  const std::vector<absl::string_view> parts = absl::StrSplit(text, ',');
  if (!is_framed || parts.size() < 2 || !absl::SimpleAtoi(parts[0], &fixed.width) ||
      !absl::SimpleAtoi(parts[1], &fixed.integer_bits))
    return InvalidArgument(
        "use fp32, fp16, int8, or such as 'fixed<16,6>' or 'fixed<16,6,AP_RND,AP_SAT>'");
  if (fixed.width < 1 || fixed.width > kWidest)
    return InvalidArgument("the width must be from 1 to ", kWidest);
  if (fixed.integer_bits < -kWidest || fixed.integer_bits > kWidest)
    return InvalidArgument("the integer bits must be from ", -kWidest, " to ", kWidest);
  if (parts.size() > 2) RETURN_IF_ERROR(SetMode(parts[2], kRoundings, fixed.rounding));
  if (parts.size() > 3) RETURN_IF_ERROR(SetMode(parts[3], kOverflows, fixed.overflow));
  if (parts.size() > 5 || (parts.size() == 5 && parts[4] != "0"))
    return InvalidArgument("saturation bits are not simulated");
  return fixed;
}

absl::StatusOr<NumberFormat> NumberFormat::Parse(absl::string_view text) {
  NumberFormat format;
  format.name_ = absl::StrReplaceAll(text, {{" ", ""}});
  const std::string upper = absl::AsciiStrToUpper(format.name_);
  if (upper == "FP16") return format;
  ASSIGN_OR_RETURN(format.fixed_, Annotate(ParseFixed(upper), "precision " + Quoted(text)));
  return format;
}

double NumberFormat::Fixed::most_steps() const {
  return std::ldexp(1, width - (is_signed ? 1 : 0)) - 1;
}

double NumberFormat::Fixed::fewest_steps() const {
  if (!is_signed) return 0;
  return overflow == Overflow::kSaturateSymmetrically ? -most_steps() : -most_steps() - 1;
}

double NumberFormat::Fixed::RoundSteps(double steps) const {
  const double below = std::floor(steps);
  if (rounding == Rounding::kDown) return below;
  if (rounding == Rounding::kTowardZero) return std::trunc(steps);
  if (steps - below != 0.5) return std::round(steps);
  const bool goes_up = rounding == Rounding::kTiesUp ||
                       (rounding == Rounding::kTiesTowardZero && steps < 0) ||
                       (rounding == Rounding::kTiesAway && steps > 0) ||
                       (rounding == Rounding::kTiesToEven && std::fmod(below, 2) != 0);
  return goes_up ? below + 1 : below;
}

double NumberFormat::Fixed::BringIntoRange(double steps) const {
  if (overflow == Overflow::kZero || std::isnan(steps)) return 0;
  if (overflow != Overflow::kWrap) return std::clamp(steps, fewest_steps(), most_steps());
  if (std::isinf(steps)) return 0;
  const double period = std::ldexp(1, width);
  const double rest = std::fmod(steps, period);
  return rest > most_steps() ? rest - period : rest < fewest_steps() ? rest + period : rest;
}

double NumberFormat::lowest() const {
  return fixed_ ? std::ldexp(fixed_->fewest_steps(), fixed_->integer_bits - fixed_->width)
                : -kLargestHalf;
}

double NumberFormat::highest() const {
  return fixed_ ? std::ldexp(fixed_->most_steps(), fixed_->integer_bits - fixed_->width)
                : kLargestHalf;
}

NumberFormat::Rounded NumberFormat::Round(const Tensor& floats) const {
  const absl::Span<const float> given = floats.values<float>();
  if (!fixed_) {
    Tensor halves(DType::kFloat16, floats.shape());
    StoreFloats(floats, {}, halves);
    Rounded rounded = {ToFloats(halves)};
    const absl::Span<const float> kept = rounded.tensor.values<float>();
    for (size_t i = 0; i < given.size(); ++i) {
      if (std::isfinite(given[i]) && std::isinf(kept[i])) ++rounded.overflows;
    }
    return rounded;
  }
  Rounded rounded = {Tensor(DType::kFloat32, floats.shape())};
  const double step = std::ldexp(1, fixed_->integer_bits - fixed_->width);
  const double fewest = fixed_->fewest_steps();
  const double most = fixed_->most_steps();
  std::ranges::transform(given, rounded.tensor.mutable_values<float>().begin(), [&](float value) {
    double steps = fixed_->RoundSteps(value / step);
    if (std::isnan(steps) || steps < fewest || steps > most) {
      ++rounded.overflows;
      steps = fixed_->BringIntoRange(steps);
    }
    return static_cast<float>(steps * step);
  });
  return rounded;
}

}  // namespace inferry
