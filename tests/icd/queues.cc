// Queues, and the launches in them.
#include <algorithm>
#include <string>

#include "tests/icd/driver.h"

namespace inferry::icd {
namespace {

cl_command_queue CreateCommandQueue(cl_context context, cl_device_id device,
                                    cl_command_queue_properties properties, cl_int* error) {
  if (!settings().profiling && (properties & CL_QUEUE_PROFILING_ENABLE) != 0)
    return Fail(Fault(CL_INVALID_QUEUE_PROPERTIES, "profiling"), error);
  return pocl().clCreateCommandQueue(context, device, properties, error);
}

cl_int EnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint axes,
                            const size_t* offsets, const size_t* items, const size_t* group,
                            cl_uint wait_count, const cl_event* waits, cl_event* event) {
  size_t group_size = 1;
  size_t groups = 1;  // Along the axis that has most.
  for (cl_uint axis = 0; axis < axes; ++axis) {
    // Left to itself, a driver may choose groups of one.
    const size_t side = group == nullptr ? 1 : std::max<size_t>(group[axis], 1);
    group_size *= side;
    groups = std::max(groups, items[axis] / side);
  }
  cl_ulong local_bytes = 0;
  pocl().clGetKernelWorkGroupInfo(kernel, nullptr, CL_KERNEL_LOCAL_MEM_SIZE, sizeof(local_bytes),
                                  &local_bytes, nullptr);
  const std::string what = "launch " + std::to_string(groups) + " " + std::to_string(group_size) +
                           " " + std::to_string(local_bytes);
  if (group_size > KernelWorkGroupSize()) return Violation(CL_INVALID_WORK_GROUP_SIZE, what);
  if (groups > settings().groups) return Violation(CL_INVALID_GLOBAL_WORK_SIZE, what);
  if (local_bytes > LocalMemoryBytes()) return Violation(CL_OUT_OF_RESOURCES, what);
  Note(what);
  return pocl().clEnqueueNDRangeKernel(queue, kernel, axes, offsets, items, group, wait_count,
                                       waits, event);
}

}  // namespace

void ReplaceQueues(cl_icd_dispatch& table) {
  table.clCreateCommandQueue = CreateCommandQueue;
  table.clEnqueueNDRangeKernel = EnqueueNDRangeKernel;
}

}  // namespace inferry::icd
