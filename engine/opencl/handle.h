#ifndef INFERRY_ENGINE_OPENCL_HANDLE_H_
#define INFERRY_ENGINE_OPENCL_HANDLE_H_

#include <CL/cl.h>

#include <memory>
#include <type_traits>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace inferry {

template <typename Raw, cl_int(CL_API_CALL* kRelease)(Raw)>
struct ClReleaser {
  void operator()(Raw raw) const { kRelease(raw); }
};

template <typename Raw, cl_int(CL_API_CALL* kRelease)(Raw)>
using ClHandle = std::unique_ptr<std::remove_pointer_t<Raw>, ClReleaser<Raw, kRelease>>;

using ClContext = ClHandle<cl_context, clReleaseContext>;
using ClQueue = ClHandle<cl_command_queue, clReleaseCommandQueue>;
using ClMemory = ClHandle<cl_mem, clReleaseMemObject>;
using ClProgram = ClHandle<cl_program, clReleaseProgram>;
using ClKernel = ClHandle<cl_kernel, clReleaseKernel>;
using ClEvent = ClHandle<cl_event, clReleaseEvent>;

// Turns the result of the OpenCL function `call` into a status.
absl::Status ClStatus(cl_int code, absl::string_view call);

// Waits for a command and returns its status. clFinish need not report a failed command, and later
// commands need not fail.
absl::Status Await(const ClEvent& event, absl::string_view what);

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPENCL_HANDLE_H_
