#ifndef INFERRY_CLIENTS_C_API_GUARD_H_
#define INFERRY_CLIENTS_C_API_GUARD_H_

// The boundary between C callers and the engine: checks arguments, and lets no exception escape.

#include <cstddef>
#include <exception>
#include <memory>
#include <new>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "clients/c/inferry.h"
#include "engine/base/status_macros.h"

namespace inferry {

inferry_status CodeOf(const absl::Status& status);

// Stores the message for inferry_last_error, and returns `code`.
inferry_status Fail(inferry_status code, absl::string_view message) noexcept;

// Runs `body`, and turns its status or exception into a code and a message.
template <typename Body>
inferry_status Guard(Body body) noexcept {
  try {
    const absl::Status status = body();
    return status.ok() ? INFERRY_OK : Fail(CodeOf(status), status.message());
  } catch (const std::bad_alloc&) {
    return Fail(INFERRY_RESOURCE_EXHAUSTED, "out of memory");
  } catch (const std::exception& error) {
    return Fail(INFERRY_FAILED, error.what());
  } catch (...) {
    return Fail(INFERRY_FAILED, "an unknown exception was thrown");
  }
}

absl::Status Require(const void* pointer, const char* argument);

// Checks for functions that return no status. They set the last error when they return false.
bool Has(const void* pointer, const char* argument);

template <typename List>
bool HasIndex(const List* list, const char* argument, size_t index) {
  if (!Has(list, argument)) return false;
  if (index < list->items.size()) return true;
  Guard([&] {
    return InvalidArgument("index ", index, " is out of range: `", argument, "` holds ",
                           list->items.size());
  });
  return false;
}

// Creates a handle, and stores it in `out` if `fill` succeeds on it.
template <typename Handle, typename Fill>
inferry_status Make(Handle** out, const char* argument, Fill fill) {
  return Guard([&]() -> absl::Status {
    if (out == nullptr) return Require(nullptr, argument);
    *out = nullptr;
    auto handle = std::make_unique<Handle>();
    RETURN_IF_ERROR(fill(*handle));
    *out = handle.release();
    return absl::OkStatus();
  });
}

}  // namespace inferry

#endif  // INFERRY_CLIENTS_C_API_GUARD_H_
