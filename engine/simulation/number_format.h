#ifndef INFERRY_ENGINE_SIMULATION_NUMBER_FORMAT_H_
#define INFERRY_ENGINE_SIMULATION_NUMBER_FORMAT_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// A simulated number format: FP16, or fixed point as HLS tools define it.
class NumberFormat {
 public:
  // Takes "fp16" or "[ap_][u]fixed<WIDTH,INTEGER_BITS[,ROUNDING[,OVERFLOW]]>".
  static absl::StatusOr<NumberFormat> Parse(absl::string_view text);

  const std::string& name() const { return name_; }
  bool is_fixed() const { return fixed_.has_value(); }
  double lowest() const;
  double highest() const;

  struct Rounded {
    Tensor tensor;
    int64_t overflows = 0;
  };
  // Rounds an FP32 tensor to values that the format can represent.
  Rounded Round(const Tensor& floats) const;

 private:
  enum class Rounding {
    kDown,
    kTowardZero,
    kTiesUp,
    kTiesTowardZero,
    kTiesDown,
    kTiesAway,
    kTiesToEven
  };
  enum class Overflow { kWrap, kSaturate, kZero, kSaturateSymmetrically };
  struct Fixed {
    bool is_signed = true;
    int width = 0;
    int integer_bits = 0;  // With the sign.
    Rounding rounding = Rounding::kDown;
    Overflow overflow = Overflow::kWrap;

    double fewest_steps() const;
    double most_steps() const;
    double RoundSteps(double steps) const;
    double BringIntoRange(double steps) const;
  };

  static absl::StatusOr<Fixed> ParseFixed(absl::string_view text);

  std::string name_;
  std::optional<Fixed> fixed_;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_SIMULATION_NUMBER_FORMAT_H_
