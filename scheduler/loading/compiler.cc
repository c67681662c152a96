#include "scheduler/loading/compiler.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/base/model_folder.h"
#include "engine/base/status_macros.h"
#include "scheduler/devices/driver_files.h"
#include "scheduler/devices/memory_budget.h"
#include "scheduler/devices/worker_process.h"
#include "scheduler/ipc/messages.h"
#include "scheduler/ipc/metadata.h"
#include "scheduler/ipc/shared_memory.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

constexpr int kMostHungBuilds = 12;
constexpr int64_t kCompilerBytes = int64_t{200} << 20;  // About the peak of LLVM under PoCL.

absl::StatusOr<FileMetadata> AskForMetadata(WorkerProcess& process, const HostedModel& model,
                                            Duration limit, int cancel_fd) {
  const UniqueFd metadata(memfd_create("inferry-metadata", MFD_CLOEXEC));
  if (!metadata.valid()) return ErrnoError("cannot create shared memory");
  worker::Command command;
  command.mutable_read_metadata();
  RETURN_IF_ERROR(
      process.Call(command, {model.file.get(), metadata.get()}, limit, cancel_fd).status());
  return ReadFileMetadataFrom(metadata.get());
}

absl::StatusOr<ExternalData> CopyExternalFiles(const worker::Reply& reply, const HostedModel& model,
                                               const WorkerOptions& options) {
  size_t bytes = 0;
  for (const std::string& name : reply.wanted_files()) {
    ASSIGN_OR_RETURN(const UniqueFd source, OpenBesideModel(model.origin, name));
    bytes += FileSize(source.get()).value_or(0);
  }
  ASSIGN_OR_RETURN(SealedCopier copier, SealedCopier::Create(options.cache_directory, bytes));
  ExternalData data;
  for (const std::string& name : reply.wanted_files()) {
    ASSIGN_OR_RETURN(const UniqueFd source, OpenBesideModel(model.origin, name));
    RETURN_IF_ERROR(Annotate(CheckRoomToLoad(source), "the model's external data"));
    worker::ExternalFile& file = data.files.emplace_back();
    file.set_name(name);
    file.set_offset(copier.size());
    RETURN_IF_ERROR(Annotate(copier.Append(source), "the model's external data"));
    file.set_size(copier.size() - file.offset());
  }
  ASSIGN_OR_RETURN(data.bytes, std::move(copier).Seal());
  return data;
}

}  // namespace

Compiler::Compiler(DeviceSpec device, WorkerOptions options, int cancel_fd, Done done)
    : device_(std::move(device)),
      options_(std::move(options)),
      cancel_fd_(cancel_fd),
      done_(std::move(done)),
      compile_thread_(&Compiler::CompileLoop, this),
      cache_thread_(&Compiler::CacheLoop, this) {}

Compiler::~Compiler() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  compile_thread_.join();
  cache_thread_.join();
}

void Compiler::Add(const HostedModel& model) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back({&model, /*has_missed_cache=*/options_.cache_directory.empty()});
  changed_.notify_all();
}

bool Compiler::Withdraw(const HostedModel& model) {
  const std::lock_guard lock(mutex_);
  return trying_ != &model && Erase(model);
}

bool Compiler::Erase(const HostedModel& model) {
  return std::erase_if(waiting_, [&](const Waiting& entry) { return entry.model == &model; }) > 0;
}

void Compiler::CompileLoop() {
  while (true) {
    std::unique_lock lock(mutex_);
    is_compiling_ = false;
    changed_.wait(lock,
                  [&] { return stopping_ || (!waiting_.empty() && waiting_[0].model != trying_); });
    if (stopping_) return;
    auto next = std::ranges::find_if(waiting_, [&](const Waiting& entry) {
      return entry.model != trying_ && entry.model->is_awaited != nullptr &&
             *entry.model->is_awaited;
    });
    if (next == waiting_.end()) next = waiting_.begin();
    const HostedModel& model = *next->model;
    waiting_.erase(next);
    is_compiling_ = true;
    changed_.notify_all();
    lock.unlock();
    absl::StatusOr<CompiledModel> result = Compile(model);
    if (absl::IsCancelled(result.status())) return;
    done_(model, std::move(result));
  }
}

// Any failure here leaves the model to CompileLoop, which retries and explains.
void Compiler::CacheLoop() {
  while (true) {
    std::unique_lock lock(mutex_);
    const auto untried = [&] {
      return std::ranges::find(waiting_, false, &Waiting::has_missed_cache);
    };
    changed_.wait(lock,
                  [&] { return stopping_ || (is_compiling_ && untried() != waiting_.end()); });
    if (stopping_) return;
    const HostedModel& model = *(trying_ = untried()->model);
    untried()->has_missed_cache = true;
    lock.unlock();
    Stage stage = Stage::kOpening;
    absl::StatusOr<CompiledModel> result = TryCompile(model, stage, /*cached_only=*/true);
    const bool is_done = result.ok() && stage != Stage::kLostInMetadata;
    lock.lock();
    trying_ = nullptr;
    if (is_done) Erase(model);
    changed_.notify_all();
    lock.unlock();
    if (is_done) done_(model, std::move(result));
  }
}

absl::StatusOr<CompiledModel> Compiler::Compile(const HostedModel& model) const {
  spdlog::info("compiling model {} for {} unless done before; that can take minutes", model.name,
               device_.info.name);
  MakeRoomForDriverFiles(options_);
  const MemoryClaim room(options_.memory, "the compiler");
  room.Set(std::min(kCompilerBytes, options_.memory->spare()));
  Stage stage = Stage::kOpening;
  absl::StatusOr<CompiledModel> result = CompilePastHungBuilds(model, stage);
  const bool has_lost_worker = absl::IsAborted(result.status()) || stage == Stage::kLostInMetadata;
  if (has_lost_worker && DiscardDriverFiles(options_)) {
    spdlog::warn("compiling {}: {}; trying again without the drivers' cache", model.name,
                 result.ok() ? result->metadata.trouble : std::string(result.status().message()));
    result = CompilePastHungBuilds(model, stage);
  }
  if (result.ok() || absl::IsCancelled(result.status())) return result;
  if (stage == Stage::kOpening) return absl::UnavailableError(result.status().message());
  if (stage == Stage::kStuckInBuild) {
    return absl::DeadlineExceededError(
        absl::StrCat(result.status().message(), "; build_limit_seconds sets that limit",
                     options_.cache_directory.empty()
                         ? ", and simpler kernels are tried only with a cache folder"
                         : ""));
  }
  if (absl::IsAborted(result.status()) || absl::IsInternal(result.status()))
    return ExplainByFullDisk(result.status(), options_);
  if (!absl::IsDeadlineExceeded(result.status())) return result;
  return absl::DeadlineExceededError(absl::StrCat("compiling it: ", result.status().message(),
                                                  "; compile_limit_seconds sets that"));
}

// A worker whose build hangs returns FAILED_PRECONDITION if the next worker can resume from the
// cache.
absl::StatusOr<CompiledModel> Compiler::CompilePastHungBuilds(const HostedModel& model,
                                                              Stage& stage) const {
  for (int tries = 1;; ++tries) {
    absl::StatusOr<CompiledModel> result = TryCompile(model, stage);
    if (stage != Stage::kStuckInBuild || !absl::IsFailedPrecondition(result.status()) ||
        options_.cache_directory.empty() || tries == kMostHungBuilds)
      return result;
    spdlog::warn("compiling {} for device {}: {}; trying again in a new worker", model.name,
                 device_.number, std::string(result.status().message()));
    stage = Stage::kLoading;
  }
}

absl::StatusOr<CompiledModel> Compiler::TryCompile(const HostedModel& model, Stage& stage,
                                                   bool cached_only) const {
  ASSIGN_OR_RETURN(const auto process, WorkerProcess::Start(options_.program));
  worker::Command open = OpenCommand(device_, options_);
  open.mutable_open_device()->clear_cores();
  open.mutable_open_device()->set_low_priority(true);
  open.mutable_open_device()->set_cached_only(cached_only);
  RETURN_IF_ERROR(process->Call(open, {}, options_.limits.open(), cancel_fd_).status());
  stage = Stage::kLoading;
  const TimePoint start = Clock::now();
  CompiledModel compiled;
  const auto load = [&] {
    absl::StatusOr<worker::Reply> reply =
        process->Call(model.LoadCommand(compiled.external), model.LoadFds(compiled.external),
                      options_.limits.compile, cancel_fd_);
    if (process->has_hung_build()) stage = Stage::kStuckInBuild;
    return reply;
  };
  ASSIGN_OR_RETURN(worker::Reply reply, load());
  if (!reply.wanted_files().empty()) {
    ASSIGN_OR_RETURN(compiled.external, CopyExternalFiles(reply, model, options_));
    ASSIGN_OR_RETURN(reply, load());
  }
  ASSIGN_OR_RETURN(compiled.signature, FromMessage(reply.signature()));
  const Duration took = Clock::now() - start;
  compiled.report = {reply.device_memory_bytes(), took,
                     std::clamp<Duration>(Duration(reply.sample_ns()), {}, took),
                     ReadWarnings(reply)};
  absl::StatusOr<FileMetadata> metadata =
      AskForMetadata(*process, model, options_.limits.load, cancel_fd_);
  if (absl::IsCancelled(metadata.status())) return metadata.status();
  if (absl::IsAborted(metadata.status())) stage = Stage::kLostInMetadata;
  // The model runs all the same.
  compiled.metadata = metadata.ok()
                          ? *std::move(metadata)
                          : FileMetadata{.trouble = absl::StrCat("its metadata could not be read: ",
                                                                 metadata.status().message())};
  return compiled;
}

}  // namespace inferry
