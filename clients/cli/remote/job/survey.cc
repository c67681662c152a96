#include "clients/cli/remote/job/survey.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "clients/cli/remote/job/input_walk.h"
#include "clients/cli/remote/job/result_folder.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

absl::Status Clash(const fs::path& one, const fs::path& other) {
  return InvalidArgument("the results of ", Quoted(one.string()), " and ", Quoted(other.string()),
                         " would have the same name; rename one");
}

absl::Status InTheWay(const fs::path& input) {
  return InvalidArgument("results could replace the input ", Quoted(input.string()),
                         "; give --out a folder of its own");
}

bool LiesIn(const fs::path& path, const fs::path& folder) {
  std::error_code error;
  const fs::path inner = fs::canonical(path, error);
  if (error) return false;
  const fs::path outer = fs::canonical(folder, error);
  return !error && std::ranges::mismatch(outer, inner).in1 == outer.end();
}

absl::Status CheckRoots(const WorkOptions& options, const ResultFormat& format) {
  std::map<fs::path, fs::path> roots;  // By the name of their results.
  for (const fs::path root : options.inputs) {
    std::error_code ignored;
    const bool is_folder = fs::is_directory(root, ignored);
    const fs::path name = is_folder
                              ? OwnName(root)
                              : format.NameFor(OwnName(root), IsPhotoInput(root).value_or(true));
    if (LiesIn(root, options.output_directory)) return InTheWay(root);
    if (const auto [entry, is_new] = roots.emplace(name, root); !is_new)
      return Clash(entry->second, root);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<int64_t> Survey(const WorkOptions& options, const ResultFormat& format) {
  const fs::path folder = options.output_directory;
  if (!folder.empty()) RETURN_IF_ERROR(CheckRoots(options, format));
  const bool is_foreign = !ResultFolder::IsOne(folder);
  InputWalk walk(options.inputs);
  int64_t count = 0;
  while (const std::optional<InputFile> input = walk.Next()) {
    ++count;
    if (folder.empty() || !input->trouble.ok()) continue;
    if (LiesIn(input->path, folder)) return InTheWay(input->path);
    std::error_code ignored;
    // Such as a.npz and a.npz.npy.
    const fs::path twin = format.NameFor(input->path, input->is_photo);
    if (twin != input->path && IsPhotoInput(twin) == false && fs::exists(twin, ignored) &&
        format.NameFor(twin, false) == twin)
      return Clash(input->path, twin);
    const fs::path result = folder / format.NameFor(input->name, input->is_photo);
    if (is_foreign && fs::exists(result, ignored)) {
      return InvalidArgument("a result would replace ", Quoted(result.string()),
                             ", which no job wrote; give --out a folder of its own");
    }
  }
  if (count > 0) return count;
  return InvalidArgument(Quoted(options.inputs[0]), " holds no .npy file, .npz file or photo");
}

}  // namespace inferry
