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

// Empty if the driver gives none.
std::string BinaryOf(cl_program program) {
  size_t size = 0;
  if (clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof(size), &size, nullptr) !=
          CL_SUCCESS ||
      size == 0)
    return {};
  std::string binary(size, '\0');
  char* destination = binary.data();
  if (clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(destination), &destination, nullptr) !=
      CL_SUCCESS)
    return {};
  return binary;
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
  const std::string key = Digest(absl::StrCat(kBuildOptions, "\n", source.text));
  if (const auto found = kernels_.find(key); found != kernels_.end()) return found->second;
  const auto is_unused = [](const auto& entry) { return entry.second.use_count() == 1; };
  if (std::ranges::count_if(kernels_, is_unused) >= kUnusedKernels)
    std::erase_if(kernels_, is_unused);

  const std::optional<std::string> saved = Load(source.name, key);
  ClProgram program = saved ? FromBinary(*saved) : nullptr;
  if (program == nullptr) {
    ASSIGN_OR_RETURN(program, Build(source));
    ++built_from_source_;
    const std::string binary = directory_.empty() ? "" : BinaryOf(program.get());
    if (!binary.empty()) Save(source.name, key, binary).IgnoreError();
  }
  cl_int error = CL_SUCCESS;
  ClKernel kernel(clCreateKernel(program.get(), "run", &error));  // It retains the program.
  RETURN_IF_ERROR(ClStatus(error, "clCreateKernel"));
  return kernels_.emplace(key, std::move(kernel)).first->second;
}

std::filesystem::path ProgramCache::PathOf(absl::string_view name, absl::string_view key) const {
  return ProgramDirectory(directory_) /
         absl::StrCat(name, "-", Digest(absl::StrCat(device_identity_, "\n", key)), ".bin");
}

// A file is the digest of its bytes, then the bytes: drivers may crash on a damaged binary.
std::optional<std::string> ProgramCache::Load(absl::string_view name, absl::string_view key) const {
  if (directory_.empty()) return std::nullopt;
  const std::filesystem::path path = PathOf(name, key);
  const absl::StatusOr<std::string> file = ReadFile(path);
  if (!file.ok() || file->size() <= kDigestLength) return std::nullopt;
  std::string bytes = file->substr(kDigestLength);
  if (!file->starts_with(Digest(bytes))) return std::nullopt;
  NoteUse(path);
  return bytes;
}

absl::Status ProgramCache::Save(absl::string_view name, absl::string_view key,
                                absl::string_view bytes) const {
  if (directory_.empty()) return absl::FailedPreconditionError("there is no cache folder");
  std::error_code ignored;
  std::filesystem::create_directories(ProgramDirectory(directory_), ignored);
  absl::Status status = WriteFile(PathOf(name, key), absl::StrCat(Digest(bytes), bytes));
  PruneCache(directory_, most_bytes_);
  return status;
}

ClProgram ProgramCache::FromBinary(absl::string_view binary) const {
  const auto* data = reinterpret_cast<const unsigned char*>(binary.data());
  const size_t size = binary.size();
  ClProgram program(
      clCreateProgramWithBinary(context_, 1, &device_, &size, &data, nullptr, nullptr));
  if (program == nullptr ||
      clBuildProgram(program.get(), 1, &device_, kBuildOptions, nullptr, nullptr) != CL_SUCCESS)
    return nullptr;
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
