// What the device says of itself.
#include <algorithm>
#include <array>
#include <cstring>
#include <string>

#include "tests/icd/driver.h"

namespace inferry::icd {
namespace {

// The last three arguments of every query.
struct Reply {
  size_t room;
  void* value;
  size_t* size;

  cl_int Bytes(const void* bytes, size_t count) const {
    if (value != nullptr && room < count) return CL_INVALID_VALUE;
    if (value != nullptr) std::memcpy(value, bytes, count);
    if (size != nullptr) *size = count;
    return CL_SUCCESS;
  }
  template <typename T>
  cl_int With(const T& answer) const {
    return Bytes(&answer, sizeof(answer));
  }
  cl_int Text(const std::string& text) const { return Bytes(text.c_str(), text.size() + 1); }
};

cl_int GetDeviceInfo(cl_device_id device, cl_device_info key, size_t room, void* value,
                     size_t* size) {
  const Reply reply = {room, value, size};
  const Settings& posed = settings();
  switch (key) {
    case CL_DEVICE_NAME:
      return reply.Text(posed.name);
    case CL_DEVICE_TYPE:
      return reply.With<cl_device_type>(posed.gpu ? CL_DEVICE_TYPE_GPU : CL_DEVICE_TYPE_CPU);
    case CL_DEVICE_HOST_UNIFIED_MEMORY:
      return reply.With<cl_bool>(!posed.discrete);
    case CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT:
      if (posed.gpu) return reply.With<cl_uint>(1);
      break;
    case CL_DEVICE_MAX_WORK_GROUP_SIZE:
      return reply.With(posed.work_group_size);
    case CL_DEVICE_MAX_WORK_ITEM_SIZES:
      return reply.With(
          std::array{posed.work_group_size, posed.work_group_size, posed.work_group_size});
    case CL_DEVICE_LOCAL_MEM_TYPE:
      return reply.With<cl_uint>(posed.local_memory_bytes > 0 ? CL_LOCAL : CL_GLOBAL);
    case CL_DEVICE_LOCAL_MEM_SIZE:
      return reply.With<cl_ulong>(LocalMemoryBytes());
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE:
      return reply.With<cl_ulong>(posed.buffer_bytes);
    case CL_DEVICE_IMAGE_SUPPORT:
      return reply.With<cl_bool>(posed.image_side > 0);
    case CL_DEVICE_IMAGE2D_MAX_WIDTH:
    case CL_DEVICE_IMAGE2D_MAX_HEIGHT:
      return reply.With(posed.image_side);
    case CL_DEVICE_PROFILE:
      return reply.Text(posed.int64 ? "FULL_PROFILE" : "EMBEDDED_PROFILE");
    case CL_DEVICE_EXTENSIONS:
      // An embedded device with 64-bit integers would list cles_khr_int64.
      return reply.Text(std::string("cl_khr_byte_addressable_store") +
                        (posed.fp16 ? " cl_khr_fp16" : ""));
    default:
      break;
  }
  return pocl().clGetDeviceInfo(device, key, room, value, size);
}

cl_int GetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info key,
                              size_t room, void* value, size_t* size) {
  const Reply reply = {room, value, size};
  if (key == CL_KERNEL_WORK_GROUP_SIZE) return reply.With(KernelWorkGroupSize());
  if (key == CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE)
    return reply.With(std::min<size_t>(KernelWorkGroupSize(), 16));
  return pocl().clGetKernelWorkGroupInfo(kernel, device, key, room, value, size);
}

}  // namespace

void ReplaceQueries(cl_icd_dispatch& table) {
  table.clGetDeviceInfo = GetDeviceInfo;
  table.clGetKernelWorkGroupInfo = GetKernelWorkGroupInfo;
}

}  // namespace inferry::icd
