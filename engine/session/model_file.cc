#include "engine/session/model_file.h"

#include <map>
#include <utility>

#include "engine/base/file.h"
#include "engine/base/model_folder.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"

namespace inferry {

absl::StatusOr<Model> LoadModelFile(const std::string& path, ModelOptions options) {
  ASSIGN_OR_RETURN(const Mapping file, MapFile(path));
  std::map<std::string, Mapping> mapped;
  options.external_files =
      [&](const std::string& name) -> absl::StatusOr<absl::Span<const std::byte>> {
    if (!mapped.contains(name)) {
      ASSIGN_OR_RETURN(const UniqueFd data, OpenBesideModel(path, name));
      ASSIGN_OR_RETURN(Mapping mapping, Mapping::ReadOnly(data.get()));
      mapped.emplace(name, std::move(mapping));
    }
    return mapped[name].bytes();
  };
  return Annotate(LoadModel(file.bytes(), options), Quoted(path));
}

}  // namespace inferry
