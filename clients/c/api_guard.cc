#include "clients/c/api_guard.h"

#include <string>

namespace inferry {
namespace {

thread_local std::string last_error_text;
thread_local const char* last_error = "";

}  // namespace

inferry_status CodeOf(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kOutOfRange:
      return INFERRY_INVALID_ARGUMENT;
    case absl::StatusCode::kNotFound:
      return INFERRY_NOT_FOUND;
    case absl::StatusCode::kUnimplemented:
      return INFERRY_UNSUPPORTED;
    case absl::StatusCode::kResourceExhausted:
      return INFERRY_RESOURCE_EXHAUSTED;
    default:
      return INFERRY_FAILED;
  }
}

inferry_status Fail(inferry_status code, absl::string_view message) noexcept {
  try {
    last_error_text.assign(message.data(), message.size());
    last_error = last_error_text.c_str();
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";
  }
  return code;
}

absl::Status Require(const void* pointer, const char* argument) {
  return pointer != nullptr ? absl::OkStatus() : InvalidArgument("`", argument, "` is null");
}

bool Has(const void* pointer, const char* argument) {
  return pointer != nullptr || Guard([&] { return Require(pointer, argument); }) == INFERRY_OK;
}

}  // namespace inferry

const char* inferry_version() { return INFERRY_VERSION; }

const char* inferry_last_error() { return inferry::last_error; }
