// Buffers and images.
#include <algorithm>
#include <string>

#include "tests/icd/driver.h"

namespace inferry::icd {
namespace {

cl_mem CreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void* host,
                    cl_int* error) {
  const bool pinned =
      settings().discrete && (flags & (CL_MEM_ALLOC_HOST_PTR | CL_MEM_USE_HOST_PTR)) != 0;
  const std::string what = (pinned ? "pinned " : "buffer ") + std::to_string(bytes);
  if (bytes > settings().buffer_bytes) return Fail(Violation(CL_INVALID_BUFFER_SIZE, what), error);
  if (bytes > settings().fail_buffers_over || (pinned && settings().fail_pinned))
    return Fail(Fault(CL_MEM_OBJECT_ALLOCATION_FAILURE, what), error);
  Note(what);
  return pocl().clCreateBuffer(context, flags, bytes, host, error);
}

cl_mem CreateImage(cl_context context, cl_mem_flags flags, const cl_image_format* format,
                   const cl_image_desc* shape, void* host, cl_int* error) {
  const std::string what =
      "image " + std::to_string(shape->image_width) + " " + std::to_string(shape->image_height);
  if (settings().image_side == 0) return Fail(Violation(CL_INVALID_OPERATION, what), error);
  if (std::max(shape->image_width, shape->image_height) > settings().image_side)
    return Fail(Violation(CL_INVALID_IMAGE_SIZE, what), error);
  if (shape->image_width * shape->image_height > settings().fail_images_over)
    return Fail(Fault(CL_MEM_OBJECT_ALLOCATION_FAILURE, what), error);
  Note(what);
  return pocl().clCreateImage(context, flags, format, shape, host, error);
}

}  // namespace

void ReplaceAllocations(cl_icd_dispatch& table) {
  table.clCreateBuffer = CreateBuffer;
  table.clCreateImage = CreateImage;
}

}  // namespace inferry::icd
