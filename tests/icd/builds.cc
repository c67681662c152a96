// A compiler that lacks types, fails, hangs or makes wrong code.
#include <algorithm>
#include <chrono>
#include <string>
#include <thread>

#include "tests/icd/driver.h"

namespace inferry::icd {
namespace {

constexpr char kLacked[] = "this_device_lacks_";

// PoCL has no cl_khr_fp16 on x86-64, but its Clang can compute in halves.
constexpr char kHalfArithmetic[] = R"(
#define cl_khr_fp16 1
typedef _Float16 posed_half4 __attribute__((ext_vector_type(4)));
#define half4 posed_half4
#undef convert_half4
#define convert_half4(x) __builtin_convertvector(x, half4)
#undef convert_float4
#define convert_float4(x) __builtin_convertvector(x, float4)
)";

bool Applies(const BuildFault& fault, const std::string& source) {
  const auto has = [&](const std::string& text) { return source.find(text) != std::string::npos; };
  return std::ranges::all_of(fault.having, has) && std::ranges::none_of(fault.lacking, has);
}

// As a macro, it fails only where the preprocessor lets a use of the word through.
std::string Forbid(const std::string& word) {
  return "#undef " + word + "\n#define " + word + " " + kLacked + word + "\n";
}

std::string ForbidLackedTypes() {
  std::string text = settings().image_side == 0 ? Forbid("image2d_t") : "";
  if (settings().int64) return text;
  text += "#define __EMBEDDED_PROFILE__ 1\n";
  for (const char* type : {"long", "ulong", "double"}) {
    for (const char* lanes : {"", "2", "3", "4", "8", "16"}) {
      const std::string name = std::string(type) + lanes;
      for (const std::string& word :
           {name, "as_" + name, "convert_" + name, "convert_" + name + "_sat"})
        text += Forbid(word);
    }
  }
  return text;
}

cl_program CreateProgramWithSource(cl_context context, cl_uint count, const char** pieces,
                                   const size_t* lengths, cl_int* error) {
  std::string source;
  for (cl_uint i = 0; i < count; ++i) {
    const bool is_terminated = lengths == nullptr || lengths[i] == 0;
    source += is_terminated ? std::string(pieces[i]) : std::string(pieces[i], lengths[i]);
  }
  Note("source " + std::to_string(source.size()));
  for (const BuildFault& fault : settings().build_faults) {
    const size_t at = source.find(fault.text);
    if (fault.replacement.empty() || at == std::string::npos || !Applies(fault, source)) continue;
    Note("fault source");
    source.replace(at, fault.text.size(), fault.replacement);
  }
  source.insert(0, ForbidLackedTypes() + (settings().fp16 ? kHalfArithmetic : ""));
  const char* text = source.c_str();
  return pocl().clCreateProgramWithSource(context, 1, &text, nullptr, error);
}

// `query` takes the last three arguments of OpenCL's.
template <typename Query>
std::string TextOf(Query query) {
  size_t size = 0;
  query(0, nullptr, &size);
  std::string text(size, '\0');
  query(size, text.data(), nullptr);
  return text;
}

cl_int BuildProgram(cl_program program, cl_uint count, const cl_device_id* devices,
                    const char* options, void (*done)(cl_program, void*), void* argument) {
  const std::string source = TextOf([&](size_t room, void* value, size_t* size) {
    pocl().clGetProgramInfo(program, CL_PROGRAM_SOURCE, room, value, size);
  });
  for (const BuildFault& fault : settings().build_faults) {
    if (fault.hang_seconds == 0 || !Applies(fault, source)) continue;
    const cl_int error = Fault(CL_BUILD_PROGRAM_FAILURE, "hang");
    std::this_thread::sleep_for(std::chrono::seconds(fault.hang_seconds));
    return error;
  }
  const cl_int error = pocl().clBuildProgram(program, count, devices, options, done, argument);
  if (error == CL_SUCCESS || count == 0) return error;
  const std::string log = TextOf([&](size_t room, void* value, size_t* size) {
    pocl().clGetProgramBuildInfo(program, devices[0], CL_PROGRAM_BUILD_LOG, room, value, size);
  });
  return log.find(kLacked) == std::string::npos ? error : Violation(error, "type");
}

}  // namespace

void ReplaceBuilds(cl_icd_dispatch& table) {
  table.clCreateProgramWithSource = CreateProgramWithSource;
  table.clBuildProgram = BuildProgram;
}

}  // namespace inferry::icd
