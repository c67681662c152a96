#ifndef INFERRY_CLIENTS_CLI_REMOTE_JOB_RESULT_FOLDER_H_
#define INFERRY_CLIENTS_CLI_REMOTE_JOB_RESULT_FOLDER_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/base/file.h"

namespace inferry {

// A job's output folder. Each result is written atomically, even across a power cut. The hidden
// subfolder .inferry holds unfinished files, and the recipe: a line that says what the results were
// made with. Thread-safe.
class ResultFolder {
 public:
  static bool IsOne(const std::filesystem::path& folder);

  // What happens to the results already in the folder.
  enum class Earlier {
    kStale,
    kResumed,  // Their recipe must match.
    kKept,     // Kept if their recipe matches, and else stale.
  };

  // Creates the folder if needed, and locks it against other jobs.
  static absl::StatusOr<ResultFolder> Open(const std::filesystem::path& folder,
                                           const std::string& recipe, Earlier earlier);

  // Records a new recipe, which makes every existing result stale.
  absl::Status SetRecipe(const std::string& recipe) const;

  // A fingerprint that changes whenever the file is modified or replaced. Empty if it is absent.
  static std::string StampOf(const std::filesystem::path& file);

  // The quick test: whether an earlier job with this recipe wrote the result, unchanged since, for
  // an input with this stamp. Dates alone would miss older files in a swapped-in folder.
  bool HasFinished(const std::filesystem::path& name, absl::string_view input_stamp) const;
  void NoteFinished(const std::filesystem::path& name, absl::string_view input_stamp) const;

  // The exact test: whether such a job made the result from these bytes. Call NoteOrigin before
  // Write, so that a kill loses no result.
  bool WasMadeFrom(const std::filesystem::path& name, absl::string_view input) const;
  void NoteOrigin(absl::string_view result, absl::string_view input) const;

  absl::Status Write(const std::filesystem::path& name, absl::string_view contents) const;

 private:
  ResultFolder(std::filesystem::path folder, UniqueFd lock)
      : folder_(std::move(folder)), lock_(std::move(lock)) {}

  void OpenOrigins();

  std::filesystem::path folder_;
  UniqueFd lock_;
  UniqueFd origins_file_;
  std::vector<uint64_t> earlier_origins_;  // Sorted.
};

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_REMOTE_JOB_RESULT_FOLDER_H_
