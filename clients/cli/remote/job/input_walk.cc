#include "clients/cli/remote/job/input_walk.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "clients/cli/io/tensors.h"
#include "clients/cli/remote/job/result_folder.h"
#include "engine/base/file.h"
#include "engine/base/status_macros.h"
#include "server/vision/codecs/image_file.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

// Includes unsupported formats, so that such an image is reported rather than skipped.
constexpr std::array kPhotoExtensions = {".jpg",  ".jpeg", ".png",  ".bmp",  ".gif", ".tif",
                                         ".tiff", ".webp", ".heic", ".heif", ".avif"};

std::string FirstBytes(const fs::path& path) {
  const absl::StatusOr<UniqueFd> file = OpenRegularFile(path);
  std::string bytes(64, 0);
  const ssize_t size = file.ok() ? read(file->get(), bytes.data(), bytes.size()) : 0;
  return bytes.substr(0, std::max<ssize_t>(size, 0));
}

}  // namespace

std::optional<bool> IsPhotoInput(const fs::path& path) {
  const std::string extension = absl::AsciiStrToLower(path.extension().native());
  if (std::ranges::count(kPhotoExtensions, extension) > 0) return true;
  if (IsArrayFile(path, "")) return false;
  const std::string start = FirstBytes(path);
  if (IsArrayFile(path, start)) return false;
  return ImageFile::Recognizes(start) ? std::optional(true) : std::nullopt;
}

fs::path OwnName(const fs::path& path) {
  return fs::absolute(path / "").lexically_normal().parent_path().filename();
}

std::optional<InputFile> InputWalk::Visit(const fs::path& path, const fs::path& name) {
  std::error_code error;
  const bool is_root = levels_.empty();
  if (!fs::is_directory(path, error)) {
    const std::optional<bool> is_photo = IsPhotoInput(path);
    // Report a path that cannot be examined: it may be a folder on an unmounted disk.
    if (is_photo || is_root || error) return InputFile{path, name, is_photo.value_or(true)};
    ++other_files_;
    return std::nullopt;
  }
  const auto is_same = [&](const Level& level) { return fs::equivalent(level.path, path, error); };
  // A link to an ancestor folder would loop forever.
  if (std::ranges::any_of(levels_, is_same)) return std::nullopt;
  if (!is_root && ResultFolder::IsOne(path)) {
    ++result_folders_;
    return std::nullopt;
  }
  const fs::directory_iterator first(path, error);
  levels_.push_back({path, name, first, error});
  return std::nullopt;
}

std::optional<InputFile> InputWalk::Next() {
  std::optional<InputFile> found;
  while (!found && (!levels_.empty() || next_root_ < roots_.size())) {
    if (levels_.empty()) {
      const fs::path root = roots_[next_root_++];
      std::error_code ignored;
      const bool is_lone_folder = roots_.size() == 1 && fs::is_directory(root, ignored);
      found = Visit(root, is_lone_folder ? fs::path() : OwnName(root));
    } else if (Level& level = levels_.back(); level.error || level.next == fs::end(level.next)) {
      if (level.error) {
        found = {.path = level.path,
                 .trouble = InvalidArgument("cannot list it: ", level.error.message())};
      }
      levels_.pop_back();
    } else {
      const fs::path path = level.next->path();
      level.next.increment(level.error);
      if (!path.filename().native().starts_with('.'))
        found = Visit(path, level.name / path.filename());
    }
  }
  return found;
}

}  // namespace inferry
