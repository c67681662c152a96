#include "engine/opencl/program_cache.h"

#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <functional>
#include <future>
#include <system_error>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "engine/base/file.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "engine/device/cache_pruning.h"

namespace inferry {
namespace {

constexpr char kBuildOptions[] = "-cl-std=CL1.2 -cl-mad-enable -w";
constexpr size_t kDigestLength = 32;
constexpr int kUnusedPrograms = 16;

std::string Digest(absl::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return absl::StrFormat("%016x%016x", hash.high64, hash.low64);
}

// Empty if the driver has none.
std::string BinaryOf(cl_program program) {
  size_t size = 0;
  if (clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof(size), &size, nullptr) !=
          CL_SUCCESS ||
      size == 0)
    return {};
  std::string binary(size, '\0');
  char* destination = binary.data();
  if (clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof(destination),
                       static_cast<void*>(&destination), nullptr) != CL_SUCCESS)
    return {};
  return binary;
}

ClProgram FromBinary(cl_context context, cl_device_id device, absl::string_view binary) {
  const auto* data = reinterpret_cast<const unsigned char*>(binary.data());
  const size_t size = binary.size();
  ClProgram program(clCreateProgramWithBinary(context, 1, &device, &size, &data, nullptr, nullptr));
  if (program == nullptr ||
      clBuildProgram(program.get(), 1, &device, kBuildOptions, nullptr, nullptr) != CL_SUCCESS)
    return nullptr;
  return program;
}

absl::StatusOr<ClProgram> FromSource(cl_context context, cl_device_id device,
                                     const ProgramSource& source) {
  const char* text = source.text.c_str();
  cl_int error = CL_SUCCESS;
  ClProgram program(clCreateProgramWithSource(context, 1, &text, nullptr, &error));
  RETURN_IF_ERROR(ClStatus(error, "clCreateProgramWithSource"));
  error = clBuildProgram(program.get(), 1, &device, kBuildOptions, nullptr, nullptr);
  if (error == CL_SUCCESS) return program;

  size_t size = 0;
  clGetProgramBuildInfo(program.get(), device, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
  std::string log(size, '\0');
  clGetProgramBuildInfo(program.get(), device, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
  return absl::InternalError(
      absl::StrCat("the driver could not build the ", source.name, " kernel (OpenCL error ", error,
                   "): ", Printable(log.substr(0, std::min<size_t>(log.find('\0'), 2000)))));
}

struct Build {
  ClProgram program;
  bool is_from_source = false;
  std::string new_binary;
};

// A driver may compile in any of these calls: PoCL does when it is asked for the binary.
absl::StatusOr<Build> BuildProgram(cl_context context, cl_device_id device,
                                   const ProgramSource& source,
                                   const std::optional<std::string>& saved, bool wants_binary,
                                   void (*before_source_build)()) {
  Build build = {saved ? FromBinary(context, device, *saved) : nullptr};
  if (build.program != nullptr) return build;
  before_source_build();
  ASSIGN_OR_RETURN(build.program, FromSource(context, device, source));
  build.is_from_source = true;
  if (wants_binary) build.new_binary = BinaryOf(build.program.get());
  return build;
}

}  // namespace

ProgramCache::ProgramCache(cl_context context, cl_device_id device, const DeviceInfo& info,
                           std::filesystem::path directory, uint64_t most_bytes,
                           std::chrono::duration<double> build_limit)
    : context_(context),
      device_(device),
      device_identity_(absl::StrCat(info.name, "\n", info.driver)),
      directory_(std::move(directory)),
      most_bytes_(most_bytes),
      build_limit_(build_limit) {}

absl::StatusOr<BuiltKernel> ProgramCache::GetKernel(const ProgramSource& source) {
  BuiltKernel built{};
  ASSIGN_OR_RETURN(built.program, GetProgram(source));
  cl_int error = CL_SUCCESS;
  built.kernel.reset(clCreateKernel(built.program.get(), "run", &error));
  RETURN_IF_ERROR(ClStatus(error, "clCreateKernel"));
  RETURN_IF_ERROR(
      ClStatus(clGetKernelWorkGroupInfo(built.get(), device_, CL_KERNEL_WORK_GROUP_SIZE,
                                        sizeof(size_t), &built.largest_work_group, nullptr),
               "clGetKernelWorkGroupInfo"));
  if (built.largest_work_group >= source.work_group_size) return built;
  return absl::InternalError(absl::StrCat("the ", source.name, " kernel needs work-groups of ",
                                          source.work_group_size, " and the driver allows it ",
                                          built.largest_work_group));
}

absl::StatusOr<SharedProgram> ProgramCache::GetProgram(const ProgramSource& source) {
  const std::string key = Digest(absl::StrCat(kBuildOptions, "\n", source.text));
  if (const auto found = programs_.find(key); found != programs_.end()) return found->second;
  const auto is_unused = [](const auto& entry) { return entry.second.use_count() == 1; };
  if (std::ranges::count_if(programs_, is_unused) >= kUnusedPrograms)
    std::erase_if(programs_, is_unused);

  if (has_hung_build_)
    return absl::DeadlineExceededError("the driver is stuck in an earlier build");
  // The task owns all that it uses, since a hung build cannot be cancelled.
  std::packaged_task<absl::StatusOr<Build>()> task(
      std::bind_front(BuildProgram, context_, device_, source, Load(source.name, key),
                      !directory_.empty(), before_source_build_));
  std::future<absl::StatusOr<Build>> result = task.get_future();
  std::thread builder(std::move(task));
  const auto limit = build_limit_ * source.patience;
  if (result.wait_for(limit) == std::future_status::timeout) {
    builder.detach();
    has_hung_build_ = true;
    return absl::DeadlineExceededError(absl::StrCat("the driver did not build the ", source.name,
                                                    " kernel within ", limit.count(), " s"));
  }
  builder.join();
  ASSIGN_OR_RETURN(Build build, result.get());
  if (build.is_from_source) ++built_from_source_;
  if (!build.new_binary.empty()) Save(source.name, key, build.new_binary).IgnoreError();
  return programs_.emplace(key, std::move(build.program)).first->second;
}

std::filesystem::path ProgramCache::PathOf(absl::string_view name, absl::string_view key) const {
  return ProgramDirectory(directory_) /
         absl::StrCat(name, "-", Digest(absl::StrCat(device_identity_, "\n", key)), ".bin");
}

// A file is the digest of its bytes, then the bytes: drivers may crash on a damaged binary.
std::optional<std::string> ProgramCache::Load(absl::string_view name, absl::string_view key) const {
  if (directory_.empty()) return std::nullopt;
  const std::filesystem::path path = PathOf(name, key);
  // Pruning would remove so large a file, and it may be too large to read.
  if (std::error_code ignored; std::filesystem::file_size(path, ignored) > most_bytes_)
    return std::nullopt;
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
  const std::filesystem::path path = PathOf(name, key);
  rmdir(path.c_str());  // A file cannot be renamed over a folder.
  absl::Status status = WriteFile(path, absl::StrCat(Digest(bytes), bytes));
  PruneCache(directory_, most_bytes_);
  return status;
}

}  // namespace inferry
