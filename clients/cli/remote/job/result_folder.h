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

// Where a job writes. A result is whole or absent, even after a power cut. The hidden folder
// .inferry in it has the unfinished files, and a record of what the results were made with.
// Thread-safe.
class ResultFolder {
 public:
  static bool IsOne(const std::filesystem::path& folder);

  // What becomes of the results that are there.
  enum class Earlier {
    kStale,
    kResumed,  // They must be of the same recipe.
    kKept,     // If they are of the same recipe, and else stale.
  };

  // Creates it if need be, and keeps other jobs out.
  static absl::StatusOr<ResultFolder> Open(const std::filesystem::path& folder,
                                           const std::string& recipe, Earlier earlier);

  // Makes every result stale.
  absl::Status SetVisionConfig(const std::string& recipe) const;

  // Changes whenever the file does, and is new for each file that takes its place. Empty if absent.
  static std::string StampOf(const std::filesystem::path& file);

  // The quick test: whether an earlier job with this recipe left the result as it is, for an input
  // with this stamp. Dates alone would pass the older files of a folder that is swapped in.
  bool HasFinished(const std::filesystem::path& name, absl::string_view input_stamp) const;
  void NoteFinished(const std::filesystem::path& name, absl::string_view input_stamp) const;

  // The sure one: whether it made the result from these very bytes. Note that before the write, so
  // that a kill loses no result.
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
