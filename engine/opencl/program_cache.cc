#include "engine/opencl/program_cache.h"

#include <xxhash.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "engine/core/cache_pruning.h"
#include "engine/core/file.h"
#include "engine/core/status_macros.h"
#include "engine/core/text.h"

namespace inferry {
namespace {

constexpr char kBuildOptions[] = "-cl-std=CL1.2 -cl-mad-enable -w";
constexpr size_t kDigestLength = 32;
constexpr int kUnusedKernels = 16;

std::string Digest(absl::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return absl::StrFormat("%016x%016x", hash.high64, hash.low64);
}

// The file is the binary's digest, then the binary: drivers may crash on a damaged one.
void SaveBinary(cl_program program, const std::filesystem::path& path) {
  size_t size = 0;
  if (clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof(size), &size, nullptr) !=
          CL_SUCCESS ||
      size == 0)
    return;
  std::string binary(size, '\0');
  char* destination = binary.data();
  if (clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(destination), &destination, nullptr) !=
      CL_SUCCESS)
    return;
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  WriteFile(path, Digest(binary) + binary).IgnoreError();
}

}  // namespace

ProgramCache::ProgramCache(cl_context context, cl_device_id device, const DeviceInfo& info,
                           std::filesystem::path directory, uint64_t most_bytes)
    : context_(context),
      device_(device),
      device_identity_(absl::StrCat(info.name, "\n", info.driver)),
      directory_(std::move(directory)),
      most_bytes_(most_bytes) {}

absl::StatusOr<SharedKernel> ProgramCache::GetKernel(const ProgramSource& source) {
  const std::string key =
      Digest(absl::StrCat(device_identity_, "\n", kBuildOptions, "\n", source.text));
  if (const auto found = kernels_.find(key); found != kernels_.end()) return found->second;
  const auto is_unused = [](const auto& entry) { return entry.second.use_count() == 1; };
  if (std::ranges::count_if(kernels_, is_unused) >= kUnusedKernels)
    std::erase_if(kernels_, is_unused);

  const std::filesystem::path path =
      ProgramDirectory(directory_) / absl::StrCat(source.name, "-", key, ".bin");
  ClProgram program = directory_.empty() ? nullptr : LoadBinary(path);
  if (program == nullptr) {
    ASSIGN_OR_RETURN(program, Build(source));
    ++built_from_source_;
    if (!directory_.empty()) {
      SaveBinary(program.get(), path);
      PruneCache(directory_, most_bytes_);
    }
  }
  cl_int error = CL_SUCCESS;
  ClKernel kernel(clCreateKernel(program.get(), "run", &error));  // It retains the program.
  RETURN_IF_ERROR(ClStatus(error, "clCreateKernel"));
  return kernels_.emplace(key, std::move(kernel)).first->second;
}

ClProgram ProgramCache::LoadBinary(const std::filesystem::path& path) const {
  const absl::StatusOr<std::string> file = ReadFile(path);
  if (!file.ok() || file->size() <= kDigestLength) return nullptr;
  const absl::string_view binary = absl::string_view(*file).substr(kDigestLength);
  if (!file->starts_with(Digest(binary))) return nullptr;
  const auto* data = reinterpret_cast<const unsigned char*>(binary.data());
  const size_t size = binary.size();
  ClProgram program(
      clCreateProgramWithBinary(context_, 1, &device_, &size, &data, nullptr, nullptr));
  if (program == nullptr ||
      clBuildProgram(program.get(), 1, &device_, kBuildOptions, nullptr, nullptr) != CL_SUCCESS)
    return nullptr;
  NoteUse(path);
  return program;
}

absl::StatusOr<ClProgram> ProgramCache::Build(const ProgramSource& source) const {
  const char* text = source.text.c_str();
  cl_int error = CL_SUCCESS;
  ClProgram program(clCreateProgramWithSource(context_, 1, &text, nullptr, &error));
  RETURN_IF_ERROR(ClStatus(error, "clCreateProgramWithSource"));
  error = clBuildProgram(program.get(), 1, &device_, kBuildOptions, nullptr, nullptr);
  if (error == CL_SUCCESS) return program;

  size_t size = 0;
  clGetProgramBuildInfo(program.get(), device_, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
  std::string log(size, '\0');
  clGetProgramBuildInfo(program.get(), device_, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
  return absl::InternalError(absl::StrCat("the driver could not build the ", source.name,
                                          " kernel (OpenCL error ", error,
                                          "): ", Printable(log.substr(0, 2000))));
}

}  // namespace inferry
