#ifndef INFERRY_ENGINE_BASE_STATUS_MACROS_H_
#define INFERRY_ENGINE_BASE_STATUS_MACROS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

#define RETURN_IF_ERROR(expression)                  \
  do {                                               \
    absl::Status inferry_status = (expression);      \
    if (!inferry_status.ok()) return inferry_status; \
  } while (false)

#define INFERRY_JOIN_INNER(a, b) a##b
#define INFERRY_JOIN(a, b) INFERRY_JOIN_INNER(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define INFERRY_ASSIGN_OR_RETURN(result, target, expression) \
  auto result = (expression);                                \
  if (!result.ok()) return result.status();                  \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define ASSIGN_OR_RETURN(target, expression) \
  INFERRY_ASSIGN_OR_RETURN(INFERRY_JOIN(inferry_result_, __LINE__), target, expression)

namespace inferry {

// Puts "context: " before an error's message and keeps its code.
inline absl::Status Annotate(const absl::Status& status, absl::string_view context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

template <typename T>
absl::StatusOr<T> Annotate(absl::StatusOr<T> result, absl::string_view context) {
  if (result.ok()) return result;
  return Annotate(result.status(), context);
}

template <typename... Parts>
absl::Status InvalidArgument(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

}  // namespace inferry

#endif  // INFERRY_ENGINE_BASE_STATUS_MACROS_H_
