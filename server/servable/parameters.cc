#include "server/servable/parameters.h"

#include <cmath>
#include <type_traits>
#include <variant>

#include "absl/strings/numbers.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"

namespace inferry {

absl::StatusOr<double> NumberParameter(const InferRequest& request, const char* key, double absent,
                                       int low, int high) {
  const auto found = request.parameters.find(key);
  if (found == request.parameters.end()) return absent;
  double value = NAN;
  const auto* text = std::get_if<absl::string_view>(&found->second);
  if (text != nullptr && text->empty()) return absent;
  if (text != nullptr && !absl::SimpleAtod(*text, &value)) value = NAN;
  std::visit(
      [&]<typename T>(T given) {
        if constexpr (std::is_arithmetic_v<T> && !std::is_same_v<T, bool>)
          value = static_cast<double>(given);
      },
      found->second);
  if (value >= low && value <= high) return value;
  return InvalidArgument(key, " is ", text != nullptr ? Quoted(*text) : absl::StrCat(value),
                         "; it must be a number from ", low, " to ", high);
}

absl::StatusOr<bool> BoolParameter(const InferRequest& request, const char* key, bool absent) {
  const auto found = request.parameters.find(key);
  if (found == request.parameters.end()) return absent;
  if (const auto* value = std::get_if<bool>(&found->second)) return *value;
  const auto* text = std::get_if<absl::string_view>(&found->second);
  if (bool value = absent; text != nullptr && (text->empty() || absl::SimpleAtob(*text, &value)))
    return value;
  return InvalidArgument(key, " must be true or false");
}

absl::StatusOr<absl::string_view> StringParameter(const InferRequest& request, const char* key) {
  const auto found = request.parameters.find(key);
  if (found == request.parameters.end()) return "";
  if (const auto* text = std::get_if<absl::string_view>(&found->second)) return *text;
  return InvalidArgument(key, " must be a string");
}

}  // namespace inferry
