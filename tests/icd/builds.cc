// A compiler that lacks types, fails, hangs or makes wrong code.
#include <algorithm>
#include <chrono>
#include <string>
#include <thread>

#include "tests/icd/driver.h"

namespace inferry::icd {
namespace {

constexpr char kLacked[] = "this_device_lacks_";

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
  std::string changed = ForbidLackedTypes();
  for (const BuildFault& fault : settings().build_faults) {
    if (fault.preamble.empty() || !Applies(fault, source)) continue;
    Note("fault source");
    changed += fault.preamble + "\n";
  }
  changed += source;
  const char* text = changed.c_str();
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
