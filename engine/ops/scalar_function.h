#ifndef INFERRY_ENGINE_OPS_SCALAR_FUNCTION_H_
#define INFERRY_ENGINE_OPS_SCALAR_FUNCTION_H_

#include <cmath>
#include <limits>

namespace inferry {

// A function applied element by element, for the host and for devices.
struct ScalarFunction {
  const char* name;
  int arity;
  float (*evaluate)(float a, float b);
  const char* opencl;  // An expression over the vectors a and b.
};

inline constexpr ScalarFunction kIdentity = {"Identity", 1, [](float a, float) { return a; }, "a"};
inline constexpr ScalarFunction kLogistic = {"Logistic", 1,
                                             [](float a, float) { return 1 / (1 + std::exp(-a)); },
                                             "1.0f / (1.0f + Exp(-a))"};
inline constexpr ScalarFunction kTanh = {"Tanh", 1, [](float a, float) { return std::tanh(a); },
                                         "tanh(a)"};
inline constexpr ScalarFunction kAdd = {"Add", 2, [](float a, float b) { return a + b; }, "a + b"};
inline constexpr ScalarFunction kSubtract = {"Subtract", 2, [](float a, float b) { return a - b; },
                                             "a - b"};
inline constexpr ScalarFunction kMultiply = {"Multiply", 2, [](float a, float b) { return a * b; },
                                             "a * b"};

// The ReLU family. A NaN passes through.
struct Clamp {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();

  float operator()(float x) const { return x < low ? low : x > high ? high : x; }
  bool operator==(const Clamp&) const = default;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_SCALAR_FUNCTION_H_
