#include "clients/cli/remote/job/recipe.h"

#include <filesystem>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engine/base/text.h"

namespace inferry {

std::string RecipeOf(const ModelCaller& model, const WorkOptions& options) {
  std::string recipe = absl::StrCat(
      "model ", model.sha256().empty() ? Quoted(model.name()) : model.sha256().substr(0, 16),
      model.photo_sha256().empty() ? "" : " with labels and photo settings ",
      model.photo_sha256().substr(0, 8), model.server_flags(), options.raw ? " --raw" : "");
  if (options.min_confidence)
    absl::StrAppend(&recipe, " --min-confidence ", *options.min_confidence);
  if (options.max_results) absl::StrAppend(&recipe, " --max-results ", *options.max_results);
  std::set<std::string> bases;
  for (const std::filesystem::path input : options.inputs) {
    std::error_code ignored;
    const bool is_lone_folder = options.inputs.size() == 1 && is_directory(input, ignored);
    const std::filesystem::path own = absolute(input / "").lexically_normal().parent_path();
    bases.insert(
        Printable(weakly_canonical(is_lone_folder ? own : own.parent_path(), ignored).string()));
  }
  return absl::StrCat(recipe, " on ", bases.empty() ? "noise" : absl::StrJoin(bases, ", "));
}

}  // namespace inferry
