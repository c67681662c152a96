#ifndef INFERRY_SERVER_REPOSITORY_CATALOG_H_
#define INFERRY_SERVER_REPOSITORY_CATALOG_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "protos/config.pb.h"
#include "server/model/model_settings.h"
#include "server/repository/file_stamps.h"

namespace inferry {

// A model file, or a model's folder in Triton's or Hugging Face's layout. Nothing in it has been
// read.
struct FoundModel {
  std::filesystem::path path;
  bool is_folder = false;
  config::Model keys;    // With the defaults filled in.
  absl::Status clash;    // Another has the same name.
  bool is_text = false;  // A Hugging Face folder.
  config::Model given;   // Only the keys of its own block.

  FileStamps Stamps() const;
  // Where a file of this name that belongs to the model would be.
  std::filesystem::path Companion(const char* name) const;
};

// What the paths in the daemon's config hold now. Only these names can be loaded, so a name from a
// client never becomes part of a path.
struct Catalog {
  static Catalog Scan(const config::Config& config);

  std::map<std::string, FoundModel> models;  // A file that the config names need not exist.
  bool has_folder = false;
  absl::Status trouble;  // A folder could not be listed, so models may be missing.
};

// What it takes to load a model.
struct ModelPlan {
  struct Version {
    int64_t number;
    absl::StatusOr<std::filesystem::path> file;
    FileStamps stamps;  // Of all that it is made from.
  };

  // `config_json` stands in for config.pbtxt.
  static absl::StatusOr<ModelPlan> Read(const std::string& name, const FoundModel& model,
                                        const config::Config& config,
                                        const std::optional<std::string>& config_json);

  ModelSettings settings;
  std::vector<Version> versions;  // The newest first.
  size_t wanted = 1;              // Those after so many stand in for broken ones.
};

}  // namespace inferry

#endif  // INFERRY_SERVER_REPOSITORY_CATALOG_H_
