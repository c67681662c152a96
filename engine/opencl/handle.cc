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

absl::Status Await(const ClEvent& event, absl::string_view what) {
  cl_event raw = event.get();
  const cl_int code = clWaitForEvents(1, &raw);
  if (code != CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) return ClStatus(code, what);
  // The command's own code tells a lack of memory from a fault.
  cl_int own = code;
  clGetEventInfo(raw, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(own), &own, nullptr);
  return ClStatus(own < 0 ? own : code, what);
}

}  // namespace inferry
