#ifndef INFERRY_ENGINE_BASE_JSON_H_
#define INFERRY_ENGINE_BASE_JSON_H_

#include <concepts>
#include <limits>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "nlohmann/json.hpp"

namespace inferry {

// Refuses deep nesting, since copying or printing a value recurses.
absl::StatusOr<nlohmann::json> ParseJson(absl::string_view text);

// Runs a step that reads JSON values, and turns a missing key or a wrong type into
// INVALID_ARGUMENT.
template <typename Step>
auto ReadingJson(const Step& step) -> decltype(step()) {
  try {
    return step();
  } catch (const nlohmann::json::exception& error) {
    const absl::string_view text = error.what();
    return InvalidArgument(Printable(text.substr(text.find("] ") + 2, 300)));
  }
}

// Saturates. The library's own conversion wraps an integer, and is undefined for a large float.
template <std::integral T = int>
T IntegerOf(const nlohmann::json& value) {
  using Limits = std::numeric_limits<T>;
  const auto number = value.get<double>();
  if (number >= static_cast<double>(Limits::max())) return Limits::max();
  return number <= static_cast<double>(Limits::min()) ? Limits::min() : value.get<T>();
}

// A member's value, or `absent` if it is missing or null.
template <typename T>
T MemberOr(const nlohmann::json& object, const char* key, const T& absent) {
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return absent;
  if constexpr (std::integral<T> && !std::same_as<T, bool>) {
    return IntegerOf<T>(*found);
  } else {
    return found->get<T>();
  }
}

}  // namespace inferry

#endif  // INFERRY_ENGINE_BASE_JSON_H_
