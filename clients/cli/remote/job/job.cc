#include "clients/cli/remote/job/job.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <csignal>
#include <exception>
#include <iostream>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "clients/cli/io/tensors.h"
#include "clients/cli/remote/job/input_walk.h"
#include "clients/cli/remote/job/progress_bar.h"
#include "clients/cli/remote/job/recipe.h"
#include "clients/cli/remote/job/result_folder.h"
#include "clients/cli/remote/job/survey.h"
#include "clients/cli/remote/job/totals.h"
#include "clients/cli/remote/result_format.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"

namespace inferry {
namespace {

// The threads' stacks must fit in a 32-bit address space.
constexpr int64_t kMostThreads = sizeof(void*) > 4 ? 256 : 64;
constexpr uint64_t kMostBytesUnderWay = uint64_t{256} << 20;
constexpr double kLeastPatienceSeconds = 30;
constexpr std::chrono::seconds kModelCheckInterval(1);

std::atomic<bool> is_interrupted = false;

// The second signal ends the process at once.
void CatchInterruption() {
  struct sigaction action = {};
  action.sa_handler = [](int) { is_interrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

// Whether every other file would fail with this error too.
bool ConcernsAllFiles(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsUnauthenticated(status) ||
         absl::IsPermissionDenied(status) || absl::IsNotFound(status);
}

// Each of a job's threads reads, sends and saves one file at a time. There are enough threads to
// keep full batches waiting at the server.
class Job {
 public:
  Job(ModelCaller model, ResultFormat format, const WorkOptions& options, Duration patience,
      int64_t files, const ResultFolder* results)
      : model_(std::move(model)),
        format_(std::move(format)),
        resumes_(options.resume),
        patience_(patience),
        results_(results),
        walk_(options.inputs) {
    totals_.files = files;
    model_.RetryWhile([this] { return WaitToRetry(); });
  }

  absl::Status Run(bool json) {
    // Two batches per device: one computing, and one queued.
    const int64_t wanted =
        2 * std::max<int64_t>(model_.max_batch_size(), 2) * model_.device_count();
    bar_.Draw(totals_, 0);
    {
      std::vector<std::jthread> threads(std::min({wanted, kMostThreads, totals_.files}));
      for (std::jthread& thread : threads) thread = std::jthread(&Job::Work, this);
    }
    bar_.Erase();
    if (!IsStopping()) totals_.files = taken_;  // Files may have been removed since the survey.
    totals_.other_files = walk_.other_files();
    totals_.result_folders = walk_.result_folders();
    totals_.Print(Seconds(Clock::now() - start_), json);
    if (has_model_changed_ || model_.HasChanged()) {
      if (results_ != nullptr) RETURN_IF_ERROR(results_->SetRecipe("a model that changed"));
      return absl::AbortedError("the server's model changed during the job; run it again");
    }
    const char* advice = results_ != nullptr ? "; --resume does the rest" : "";
    if (!fatal_.ok()) return {fatal_.code(), absl::StrCat(fatal_.message(), advice)};
    if (is_interrupted && totals_.settled() < totals_.files)
      return absl::CancelledError(absl::StrCat("interrupted", advice));
    if (totals_.failed == 0) return absl::OkStatus();
    return InvalidArgument(totals_.failed, " of ", totals_.files, " files failed",
                           refused_photos_ > 0 ? absl::StrCat(", of which ", refused_photos_.load(),
                                                              " as the model takes no photos")
                                               : "");
  }

 private:
  struct Task {
    InputFile input;
    uint64_t bytes;
  };
  enum class Kind {
    kOwn,  // The outcome concerns this file alone.
    kResumed,
    kRefusesPhotos,  // Arrays may still work.
    kEndsJob,
  };
  struct Ending {
    absl::StatusOr<Outcome> outcome = absl::UnknownError("it was not sent");
    Kind kind = Kind::kOwn;
  };

  bool IsStopping() const { return is_interrupted || has_model_changed_ || !fatal_.ok(); }

  std::optional<Task> Take() {
    std::unique_lock lock(mutex_);
    while (!IsStopping()) {
      const std::optional<InputFile> input = walk_.Next();
      if (!input) break;
      totals_.files = std::max(totals_.files, ++taken_);  // Files may have been added.
      if (resumes_ && input->trouble.ok() &&
          results_->HasFinished(ResultOf(*input), ResultFolder::StampOf(input->path))) {
        ++totals_.resumed;
        continue;
      }
      std::error_code error;
      const uint64_t size = std::filesystem::file_size(input->path, error);
      const uint64_t bytes = error ? 0 : std::min(size, kMostBytesUnderWay);
      has_room_.wait(lock, [&] { return bytes_under_way_ + bytes <= kMostBytesUnderWay; });
      if (IsStopping()) break;
      bytes_under_way_ += bytes;
      return Task{*input, bytes};
    }
    return std::nullopt;
  }

  std::filesystem::path ResultOf(const InputFile& input) const {
    return format_.NameFor(input.name, input.is_photo);
  }

  Ending Ask(absl::string_view file, bool is_photo) const {
    absl::StatusOr<Outcome> outcome;
    if (is_photo) {
      outcome = model_.Detect(file, format_.photo_options());
    } else {
      const auto arrays = ParseArrays(file);
      if (!arrays.ok()) return {arrays.status()};
      outcome = model_.Infer(*arrays);
    }
    const Kind kind = ConcernsAllFiles(outcome.status()) ? Kind::kEndsJob
                      : is_photo && absl::IsFailedPrecondition(outcome.status())
                          ? Kind::kRefusesPhotos
                          : Kind::kOwn;
    return {std::move(outcome), kind};
  }

  Ending AskAndSave(const InputFile& input) const try {
    if (!input.trouble.ok()) return {input.trouble};
    if (input.is_photo && refused_photos_ > 0) return {.kind = Kind::kRefusesPhotos};
    const std::string stamp = ResultFolder::StampOf(input.path);  // Before it is read.
    const absl::StatusOr<FileBytes> file = FileBytes::Read(input.path);
    if (!file.ok()) return {file.status()};
    if (resumes_ && results_->WasMadeFrom(ResultOf(input), file->view())) {
      results_->NoteFinished(ResultOf(input), stamp);
      return {.kind = Kind::kResumed};
    }
    Ending ending = Ask(file->view(), input.is_photo);
    if (!ending.outcome.ok() || results_ == nullptr) return ending;
    const absl::StatusOr<std::string> result = format_.Serialize(*ending.outcome, input.is_photo);
    if (!result.ok()) return {result.status()};
    results_->NoteOrigin(*result, file->view());
    if (const absl::Status saved = results_->Write(ResultOf(input), *result); !saved.ok()) {
      const bool is_disk_full = absl::IsResourceExhausted(saved);
      return {saved, is_disk_full ? Kind::kEndsJob : Kind::kOwn};
    }
    results_->NoteFinished(ResultOf(input), stamp);
    return ending;
  } catch (const std::exception& error) {
    return {absl::InternalError(Printable(error.what()))};
  }

  void Work() {
    while (const std::optional<Task> task = Take()) {
      Settle(*task, AskAndSave(task->input));
      TimePoint due = next_model_check_;
      if (const TimePoint now = Clock::now();
          now >= due && next_model_check_.compare_exchange_strong(due, now + kModelCheckInterval) &&
          model_.HasChanged())
        has_model_changed_ = true;
    }
  }

  void Settle(const Task& task, const Ending& ending) {
    const std::lock_guard lock(mutex_);
    bytes_under_way_ -= task.bytes;
    has_room_.notify_all();
    if (ending.kind == Kind::kEndsJob) {
      fatal_.Update(ending.outcome.status());
    } else if (ending.kind == Kind::kResumed) {
      ++totals_.resumed;
    } else if (ending.kind == Kind::kRefusesPhotos && refused_photos_++ > 0) {
      ++totals_.failed;  // The first refusal printed the reason.
    } else if (ending.outcome.ok()) {
      ++totals_.done;
      stuck_since_.reset();
      for (const Outcome::Part& part : ending.outcome->parts) totals_.Add(part);
    } else {
      ++totals_.failed;
      bar_.Erase();
      const absl::string_view reason = ending.outcome.status().message();
      const std::string name = Printable(task.input.path.string());
      std::cerr << absl::StrCat(
          "inferry: ", absl::StrContains(reason, '"' + name + '"') ? "" : name + ": ", reason,
          "\n");
    }
    bar_.Draw(totals_, Seconds(Clock::now() - start_));
  }

  // For a full queue, or a daemon that is being restarted.
  bool WaitToRetry() {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    const std::lock_guard lock(mutex_);
    if (!stuck_since_) stuck_since_ = Clock::now();
    return !IsStopping() && Clock::now() - *stuck_since_ < patience_;
  }

  ModelCaller model_;
  const ResultFormat format_;
  const bool resumes_;
  const Duration patience_;
  const ResultFolder* const results_;  // May be null.
  const TimePoint start_ = Clock::now();
  std::atomic<TimePoint> next_model_check_ = start_ + kModelCheckInterval;
  std::atomic<bool> has_model_changed_ = false;
  std::atomic<int64_t> refused_photos_ = 0;

  std::mutex mutex_;  // Guards the rest.
  std::condition_variable has_room_;
  InputWalk walk_;
  int64_t taken_ = 0;
  uint64_t bytes_under_way_ = 0;
  std::optional<TimePoint> stuck_since_;
  absl::Status fatal_;
  Totals totals_;
  ProgressBar bar_;
};

}  // namespace

absl::Status RunJob(const ModelCaller& model, const WorkOptions& options, double wait_seconds,
                    bool json) {
  const ResultFormat format(model, options);
  ASSIGN_OR_RETURN(const int64_t files, Survey(options, format));
  std::optional<ResultFolder> results;
  if (!options.output_directory.empty()) {
    using enum ResultFolder::Earlier;
    ASSIGN_OR_RETURN(results, ResultFolder::Open(options.output_directory, RecipeOf(model, options),
                                                 options.resume ? kResumed : kStale));
  }
  CatchInterruption();
  const Duration patience = FromSeconds(std::max(wait_seconds, kLeastPatienceSeconds));
  return Job(model, format, options, patience, files, results ? &*results : nullptr).Run(json);
}

}  // namespace inferry
