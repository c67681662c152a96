#ifndef INFERRY_ENGINE_IMPORT_TFLITE_NAMES_H_
#define INFERRY_ENGINE_IMPORT_TFLITE_NAMES_H_

#include <optional>
#include <string>

#include "engine/tensor/dtype.h"

namespace inferry {

inline constexpr int kTfliteCustomCode = 32;

// What TFLite calls a builtin operator, such as "CONV_2D", whether or not it is supported.
std::string TfliteOperatorName(int code);

// Two to a byte, low half first. Such constants are read as INT8.
inline constexpr int kTfliteInt4 = 17;

std::optional<DType> TfliteDType(int element_type);
std::string TfliteTypeName(int element_type);

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_TFLITE_NAMES_H_
