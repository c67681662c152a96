#include "engine/base/model_folder.h"

#include <algorithm>
#include <system_error>

#include "engine/base/status_macros.h"
#include "engine/base/text.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

bool IsUnder(const fs::path& file, const fs::path& folder) {
  return !folder.empty() &&
         std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
             folder.end();
}

}  // namespace

absl::StatusOr<UniqueFd> OpenBesideModel(const fs::path& model, const std::string& name) {
  absl::Status outside = InvalidArgument(
      "the model keeps weights in ", Quoted(name),
      ", which is outside its folder; save the model with its external data beside it");
  const fs::path relative(name);
  if (relative.is_absolute() || name.find('\0') != name.npos ||
      std::find(relative.begin(), relative.end(), "..") != relative.end())
    return outside;
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(model, error).parent_path(), error);
  const fs::path real_folder = fs::canonical(model, error).parent_path();
  const fs::path file = fs::canonical(folder / relative, error);
  if (error) {
    return InvalidArgument("the model keeps weights in ", Quoted(name),
                           ", which must be copied along with it: ", error.message());
  }
  if (!IsUnder(file, folder) && !IsUnder(file, real_folder)) return outside;
  return OpenRegularFile(file);
}

}  // namespace inferry
