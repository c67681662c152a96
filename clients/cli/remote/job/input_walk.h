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
  std::filesystem::path name;  // Its place among the results, before their extension.
  bool is_photo = false;
  absl::Status trouble;  // For a folder that cannot be listed.
};

// Whether a file is a photo, or else an array. Nothing if it is neither.
std::optional<bool> IsPhotoInput(const std::filesystem::path& path);

// What a file or a folder is called, also if it is given as "." or "pages/".
std::filesystem::path OwnName(const std::filesystem::path& path);

// Goes through files and folders, in the disk's order, and holds no list of them. Inside a folder
// it leaves out hidden entries, folders of results, and files of other kinds.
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
