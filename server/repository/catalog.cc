#include "server/repository/catalog.h"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "server/base/text_file.h"
#include "server/config/config.h"

namespace inferry {
namespace {

using Path = std::filesystem::path;

constexpr char kConfigFile[] = "config.pbtxt";
constexpr char kPhotoFile[] = "photo.textproto";
constexpr char kLabelFile[] = "labels.txt";

bool IsFolder(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(path, ignored);
}

bool Exists(const Path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

bool HasModelExtension(const Path& path) {
  return absl::EndsWithIgnoreCase(path.string(), ".tflite") ||
         absl::EndsWithIgnoreCase(path.string(), ".onnx");
}

// Without hidden entries, which is where editors and rsync keep unfinished files.
absl::StatusOr<std::set<Path>> List(const Path& folder) {
  std::set<Path> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    if (!entry->path().filename().string().starts_with(".")) paths.insert(entry->path());
  }
  if (error) return InvalidArgument("cannot list ", Quoted(folder.string()), ": ", error.message());
  return paths;
}

std::set<Path> ListOrNothing(const Path& folder) { return List(folder).value_or(std::set<Path>()); }

// As in Triton, "007" is no version.
std::optional<int64_t> VersionNumber(const Path& path) {
  const std::string name = path.filename();
  int64_t number = 0;
  if (!absl::SimpleAtoi(name, &number) || number < 0 || absl::StrCat(number) != name)
    return std::nullopt;
  return number;
}

bool IsVersionFolder(const Path& path) { return VersionNumber(path) && IsFolder(path); }

// One that cannot be listed counts, as does a model file with no version, so that it is reported.
bool LooksLikeModelFolder(const Path& folder) {
  const absl::StatusOr<std::set<Path>> entries = List(folder);
  if (!entries.ok()) return IsFolder(folder) && folder.filename() != "lost+found";
  return std::ranges::any_of(*entries, [](const Path& path) {
    return path.filename() == kConfigFile || IsVersionFolder(path) ||
           (path.stem() == "model" && HasModelExtension(path));
  });
}

// For a folder that the user has named, which is more often a repository.
bool IsModelFolder(const std::set<Path>& entries) {
  const auto is_model_file = [](const Path& file) {
    return HasModelExtension(file) || !CheckFileKind(file).ok();
  };
  const auto holds_version = [&](const Path& path) {
    return IsVersionFolder(path) && std::ranges::any_of(ListOrNothing(path), is_model_file);
  };
  const auto is_own_model = [&](const Path& path) {
    return !holds_version(path) && (HasModelExtension(path) || LooksLikeModelFolder(path));
  };
  return std::ranges::any_of(entries,
                             [](const Path& path) { return path.filename() == kConfigFile; }) ||
         (std::ranges::any_of(entries, holds_version) &&
          std::ranges::none_of(entries, is_own_model));
}

// A folder of exported files may have been served for those, with no word on how to pool.
bool ServesText(const Path& folder, const config::Model& keys) {
  if (!IsTextFolder(folder)) return false;
  const std::set<Path> entries = ListOrNothing(folder);
  if (std::ranges::any_of(entries, IsVersionFolder)) return false;
  return std::ranges::none_of(entries, HasModelExtension) ||
         entries.contains(folder / "modules.json") || keys.pooling() != config::Pooling::auto_ ||
         absl::StrContains(ReadTextFile(folder / "config.json").value_or(""),
                           "ForSequenceClassification");
}

void AddModel(const Path& path, bool is_folder, const FoundModel& block, Catalog& catalog) {
  const config::Model& keys = block.keys;
  std::error_code ignored;
  const Path whole = std::filesystem::absolute(path / "", ignored).lexically_normal();
  const std::string name = Printable(
      !keys.name().empty() ? keys.name()
                           : (is_folder ? whole.parent_path().filename() : path.stem()).string());
  const auto [entry, is_new] = catalog.models.try_emplace(
      name,
      FoundModel{path, is_folder, keys, {}, is_folder && ServesText(path, keys), block.given});
  if (is_new) return;
  entry->second.clash =
      InvalidArgument(Quoted(entry->second.path.string()), " and ", Quoted(path.string()),
                      " would both be served as ", Quoted(name),
                      "; rename one, or give it a name in a config file");
}

absl::Status AddFolder(const Path& folder, const FoundModel& block, Catalog& catalog) {
  const config::Model& keys = block.keys;
  catalog.has_folder = true;
  ASSIGN_OR_RETURN(const std::set<Path> entries, List(folder));
  if (!keys.name().empty() || IsModelFolder(entries)) {
    AddModel(folder, true, block, catalog);
    return absl::OkStatus();
  }
  const bool is_text = ServesText(folder, keys);
  if (is_text) AddModel(folder, true, block, catalog);
  for (const Path& path : entries) {
    const bool is_folder = IsFolder(path);
    if (is_folder ? !is_text && (LooksLikeModelFolder(path) || IsTextFolder(path))
                  : HasModelExtension(path))
      AddModel(path, is_folder, block, catalog);
  }
  return absl::OkStatus();
}

absl::StatusOr<Path> FindModelFile(const Path& folder, const std::string& configured) {
  ASSIGN_OR_RETURN(const std::set<Path> entries, List(folder));
  std::vector<Path> files;
  std::ranges::copy_if(entries, std::back_inserter(files), HasModelExtension);
  if (!configured.empty()) {
    files = {folder / configured};
    RETURN_IF_ERROR(CheckFileKind(files[0]));
  }
  if (files.size() > 1)
    std::erase_if(files, [](const Path& path) { return path.stem() != "model"; });
  // An ONNX model of several files may be a folder.
  if (files.size() == 1) return IsFolder(files[0]) ? files[0] / "model.onnx" : files[0];
  for (const Path& path : entries) RETURN_IF_ERROR(CheckFileKind(path));
  return InvalidArgument("the folder ", Quoted(folder.string()),
                         " must hold either model.onnx or model.tflite, or the file that "
                         "default_model_filename names");
}

// Texts are short, and each is an item of its own length.
void FitQueueToText(const config::Model& given, const config::Config& config, QueueOptions& queue) {
  if (!given.has_max_batch_size() && !config.has_max_batch_size()) queue.max_batch_items = 32;
  if (!given.has_max_queue_items() && !config.has_max_queue_items()) queue.max_items = 16384;
  if (queue.padding == PaddingMode::kZeros) queue.padding = PaddingMode::kExact;
  queue.pad_multiple = 1;
}

absl::Status AddVersions(const Path& folder, const FileStamps& stamps, ModelPlan& plan) {
  const inference::ModelConfig& config = plan.settings.triton.values;
  const inference::ModelVersionPolicy& policy = config.version_policy();
  std::set<int64_t, std::greater<>> numbers(policy.specific().versions().begin(),
                                            policy.specific().versions().end());
  if (policy.has_specific() && numbers.empty())
    return InvalidArgument("version_policy names no version");
  ASSIGN_OR_RETURN(const std::set<Path> entries, List(folder));
  for (const Path& path : entries) {
    if (const auto number = VersionNumber(path); number && IsFolder(path) && !policy.has_specific())
      numbers.insert(*number);
  }
  // An ensemble's version folder is empty, and Git drops such folders.
  if (numbers.empty() && config.has_ensemble_scheduling()) numbers.insert(1);
  if (numbers.empty())
    return InvalidArgument("it has no version; put the model in ", Quoted((folder / "1").string()));
  plan.wanted = policy.has_all() || policy.has_specific()
                    ? numbers.size()
                    : std::clamp<size_t>(policy.latest().num_versions(), 1, numbers.size());

  std::map<int64_t, FileStamps> own;
  FileStamps common;
  for (const auto& stamp : stamps) {
    const Path relative = stamp.first.lexically_relative(folder);
    const auto number = relative.empty() ? std::nullopt : VersionNumber(*relative.begin());
    (number ? own[*number] : common).insert(stamp);
  }
  for (const int64_t number : numbers) {
    own[number].insert(common.begin(), common.end());
    plan.versions.push_back(
        {number, FindModelFile(folder / absl::StrCat(number), config.default_model_filename()),
         std::move(own[number])});
  }
  return absl::OkStatus();
}

}  // namespace

Path FoundModel::Companion(const char* name) const {
  return is_folder ? path / name : Path(path).replace_extension(name);
}

FileStamps FoundModel::Stamps() const {
  FileStamps stamps;
  AddStamps(path, stamps);
  AddStamps(keys.labels(), stamps);
  for (const char* name : {kPhotoFile, kLabelFile}) AddStamps(Companion(name), stamps);
  // Where exporters put an ONNX file's weights.
  for (const char* suffix : {".data", "_data"}) {
    if (!is_folder) AddStamps(path.string() + suffix, stamps);
  }
  return stamps;
}

Catalog Catalog::Scan(const config::Config& config) {
  Catalog catalog;
  for (const config::Model& given : config.model()) {
    const config::Model keys = WithDefaults(given, config);
    if (IsFolder(keys.path()) ||
        (!Exists(keys.path()) && !HasModelExtension(keys.path()) && keys.name().empty())) {
      catalog.trouble.Update(AddFolder(keys.path(), {.keys = keys, .given = given}, catalog));
    } else {
      AddModel(keys.path(), false, {.keys = keys, .given = given}, catalog);
    }
  }
  return catalog;
}

absl::StatusOr<ModelPlan> ModelPlan::Read(const std::string& name, const FoundModel& model,
                                          const config::Config& config,
                                          const std::optional<std::string>& config_json) {
  RETURN_IF_ERROR(model.clash);
  FileStamps stamps = model.Stamps();  // Before anything is read, so that no change is missed.
  ModelPlan plan{{.name = name,
                  .folder = model.is_folder ? model.path : Path(),
                  .labels = model.keys.labels(),
                  .allow_batching = model.keys.max_batch_size() > 0,
                  .queue = QueueOptionsOf(model.keys, config),
                  .devices = {model.keys.devices().begin(), model.keys.devices().end()},
                  .kernels = KernelOptionsOf(model.keys),
                  .signature = model.keys.signature(),
                  .photo = model.keys.photo()}};
  if (model.is_text) {
    ASSIGN_OR_RETURN(plan.settings.text, TextConfig::Read(model.path, model.keys));
    FitQueueToText(model.given, config, plan.settings.queue);
    plan.settings.allow_batching = true;
    plan.versions.push_back({1, model.path / "config.json", std::move(stamps)});
    return plan;
  }
  if (const Path file = model.Companion(kPhotoFile); Exists(file)) {
    ASSIGN_OR_RETURN(plan.settings.photo, ReadPhotoSettings(file, model.keys.photo()));
  }
  if (const Path file = model.Companion(kLabelFile); Exists(file))
    plan.settings.photo_labels = file;
  TritonConfig& triton = plan.settings.triton;
  if (config_json) {
    ASSIGN_OR_RETURN(triton, TritonConfig::FromJson(*config_json));
  } else if (model.is_folder && Exists(model.path / kConfigFile)) {
    ASSIGN_OR_RETURN(triton, TritonConfig::FromFile(model.path / kConfigFile));
  }
  if (!triton.values.name().empty() && triton.values.name() != name)
    triton.ignored.emplace_back("name");
  triton.Apply(plan.settings.allow_batching, plan.settings.queue);
  if (model.is_folder) {
    RETURN_IF_ERROR(AddVersions(model.path, stamps, plan));
  } else {
    plan.versions.push_back({1, model.path, std::move(stamps)});
  }
  return plan;
}

}  // namespace inferry
