#ifndef INFERRY_CLIENTS_CLI_REMOTE_JOB_INPUT_WALK_H_
#define INFERRY_CLIENTS_CLI_REMOTE_JOB_INPUT_WALK_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace inferry {

struct InputFile {
  std::filesystem::path path;
  std::filesystem::path name;  // The result's relative path, without its extension.
  bool is_photo = false;
  absl::Status trouble;  // For a folder that cannot be listed.
};

// Returns true for an image file, false for an array file, and nullopt for any other.
std::optional<bool> IsPhotoInput(const std::filesystem::path& path);

// The last component of a path, even if it is given as "." or "pages/".
std::filesystem::path OwnName(const std::filesystem::path& path);

// Walks files and folders lazily, in directory order. Inside a folder it skips hidden entries,
// result folders, and files of other kinds.
class InputWalk {
 public:
  explicit InputWalk(std::vector<std::string> roots) : roots_(std::move(roots)) {}

  std::optional<InputFile> Next();

  int64_t other_files() const { return other_files_; }
  int64_t result_folders() const { return result_folders_; }

 private:
  struct Level {
    std::filesystem::path path;
    std::filesystem::path name;
    std::filesystem::directory_iterator next;
    std::error_code error;
  };

  std::optional<InputFile> Visit(const std::filesystem::path& path,
                                 const std::filesystem::path& name);

  std::vector<std::string> roots_;
  size_t next_root_ = 0;
  std::vector<Level> levels_;
  int64_t other_files_ = 0;
  int64_t result_folders_ = 0;
};

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_REMOTE_JOB_INPUT_WALK_H_
