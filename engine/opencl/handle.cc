#include "engine/opencl/handle.h"

#include "absl/strings/str_cat.h"

namespace inferry {

absl::Status ClStatus(cl_int code, absl::string_view call) {
  switch (code) {
    case CL_SUCCESS:
      return absl::OkStatus();
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_OUT_OF_HOST_MEMORY:
    case CL_INVALID_BUFFER_SIZE:
      return absl::ResourceExhaustedError(
          absl::StrCat(call, " ran out of memory (OpenCL error ", code, ")"));
    default:
      return absl::InternalError(absl::StrCat(call, " failed with OpenCL error ", code));
  }
}

}  // namespace inferry
