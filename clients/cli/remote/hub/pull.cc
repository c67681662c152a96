// The command pull.

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <map>
#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "clients/cli/io/commands.h"
#include "clients/cli/io/json.h"
#include "clients/cli/io/tensors.h"
#include "clients/cli/remote/hub/download.h"
#include "engine/base/file.h"
#include "engine/base/json.h"
#include "openssl/evp.h"
#include "server/text/text_config.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

constexpr char kRecord[] = ".pulled.json";  // The commit, and the files that came from it.

std::string Variable(const char* name, const std::string& absent) {
  const char* value = std::getenv(name);
  return value == nullptr || *value == 0 ? absent : value;
}

// The hub's names become paths here.
bool IsPlainPath(const fs::path& path) {
  return path.is_relative() && Printable(path.string()) == path.string() &&
         std::ranges::none_of(path, [](const fs::path& part) {
           return part.empty() || part.string().starts_with('.');
         });
}

struct HubFile {
  uint64_t size;
  std::string hash;  // The SHA-256 of a large file, or else Git's name of the blob.
  bool is_large;

  bool IsAt(const fs::path& path) const {
    const absl::StatusOr<Mapping> file = MapFile(path);
    if (!file.ok() || file->bytes().size() != size) return false;
    const std::string bytes =
        is_large ? ""
                 : absl::StrCat("blob ", size, absl::string_view("\0", 1), AsChars(file->bytes()));
    const absl::string_view hashed = is_large ? AsChars(file->bytes()) : bytes;
    std::string digest(EVP_MAX_MD_SIZE, 0);
    unsigned length = 0;
    EVP_Digest(hashed.data(), hashed.size(), reinterpret_cast<unsigned char*>(digest.data()),
               &length, is_large ? EVP_sha256() : EVP_sha1(), nullptr);
    return absl::BytesToHexString(digest.substr(0, length)) == hash;
  }
};

// Fills a hidden folder, which takes the model's name only when it is whole.
class Puller {
 public:
  Puller(const PullOptions& options, const fs::path& folder)
      : options_(options),
        folder_(folder),
        draft_(folder.parent_path() / ("." + folder.filename().string() + ".partial")) {}

  const std::string& commit() const { return commit_; }

  absl::Status Run() {
    RETURN_IF_ERROR(List());
    if (!files_.contains("config.json"))
      return InvalidArgument("it has no config.json, so it is no text model");
    RETURN_IF_ERROR(CreateFolders(draft_));
    const UniqueFd lock(open(draft_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0)
      return absl::AbortedError("another pull of this model is running");
    RETURN_IF_ERROR(FetchNeededFiles());
    return Publish(lock);
  }

 private:
  absl::StatusOr<nlohmann::json> GetJson(std::string& url) const {
    constexpr size_t kLongest = 64 << 20;
    std::string text;
    ASSIGN_OR_RETURN(url, Download(url, [&](absl::string_view bytes) {
                       text.append(bytes.data(), bytes.size());
                       return text.size() <= kLongest
                                  ? absl::OkStatus()
                                  : InvalidArgument("the hub's answer is too long");
                     }));
    return Annotate(ParseJson(text), "the hub's answer");
  }

  absl::Status List() {
    const std::string api =
        absl::StrCat(hub_, "/api/models/", EscapedForUrl(options_.repository, true));
    std::string url = absl::StrCat(api, "/revision/", EscapedForUrl(options_.revision, false));
    ASSIGN_OR_RETURN(const nlohmann::json info, GetJson(url));
    commit_ = EscapedForUrl(info.at("sha").get<std::string>(), false);
    // The token must not follow a link to another host.
    for (url = absl::StrCat(api, "/tree/", commit_, "?recursive=true");
         url.starts_with(hub_ + "/");) {
      ASSIGN_OR_RETURN(const nlohmann::json page, GetJson(url));
      for (const nlohmann::json& entry : page) {
        const bool is_large = entry.contains("lfs");
        if (entry.at("type") == "file" && IsPlainPath(entry.at("path").get<std::string>()))
          files_[entry["path"]] = {IntegerOf<uint64_t>(entry.at("size")),
                                   (is_large ? entry["lfs"] : entry).at("oid"), is_large};
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<nlohmann::json> FetchJson(const std::string& name) {
    RETURN_IF_ERROR(Fetch(name));
    ASSIGN_OR_RETURN(const std::string text,
                     files_.contains(name) ? ReadFile(draft_ / name) : "[]");
    return Annotate(ParseJson(text), name);
  }

  absl::Status FetchNeededFiles() {
    ASSIGN_OR_RETURN(const nlohmann::json config, FetchJson("config.json"));
    const auto exists = [&](const std::string& name) { return files_.contains(name); };
    ASSIGN_OR_RETURN(const std::vector<std::string> weights,
                     ChooseWeightFiles(config.at("model_type").get<std::string>(), exists));
    const char* tokenizer = exists("tokenizer.json") ? "tokenizer.json" : "vocab.txt";
    if (!exists(tokenizer)) return InvalidArgument("it has neither tokenizer.json nor vocab.txt");
    std::vector<std::string> names = {tokenizer, "tokenizer_config.json",
                                      "sentence_bert_config.json",
                                      "config_sentence_transformers.json"};
    ASSIGN_OR_RETURN(const nlohmann::json modules, FetchJson("modules.json"));
    for (const nlohmann::json& module : modules) {
      const std::string path = module.at("path");
      names.insert(names.end(), {path + "/config.json", path + "/model.safetensors"});
    }
    names.insert(names.end(), weights.begin(), weights.end());
    for (const std::string& name : names) RETURN_IF_ERROR(Fetch(name));
    return absl::OkStatus();
  }

  // Skips a file that the hub does not have. Takes over one that is right from an earlier pull.
  absl::Status Fetch(const std::string& name) {
    if (!files_.contains(name)) return absl::OkStatus();
    const HubFile& wanted = files_[name];
    const fs::path path = draft_ / name;
    fetched_.insert(name);
    RETURN_IF_ERROR(CreateFolders(path.parent_path()));
    std::error_code ignored;
    fs::create_hard_link(folder_ / name, path, ignored);
    if (wanted.IsAt(path)) return absl::OkStatus();
    fs::remove(path, ignored);
    const UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
    if (!file.valid()) return ErrnoError("cannot write " + Quoted(path.string()));
    uint64_t done = 0;
    const bool is_terminal = isatty(STDERR_FILENO) != 0;
    const auto show = [&](const char* end) {
      std::cerr << absl::StrFormat("%s: %.1f of %.1f MB%s", name, static_cast<double>(done) / 1e6,
                                   static_cast<double>(wanted.size) / 1e6, end);
    };
    const std::string url = absl::StrCat(hub_, "/", EscapedForUrl(options_.repository, true),
                                         "/resolve/", commit_, "/", EscapedForUrl(name, true));
    const absl::Status status = Download(url, [&](absl::string_view bytes) {
                                  const uint64_t before = std::exchange(done, done + bytes.size());
                                  if (is_terminal && before >> 20 != done >> 20) show("\r");
                                  return done <= wanted.size
                                             ? WriteAll(file.get(), bytes)
                                             : InvalidArgument("it is longer than the hub says");
                                }).status();
    show("\n");
    RETURN_IF_ERROR(Annotate(status, name));
    if (wanted.IsAt(path)) return absl::OkStatus();
    return absl::DataLossError(
        absl::StrCat(name, " does not have the hash that the hub gives; pull again"));
  }

  absl::Status Publish(const UniqueFd& draft) const {
    for (const std::string& name : FilesIn(draft_)) {
      if (!fetched_.contains(name)) fs::remove(draft_ / name);
    }
    const bool replaces = fs::exists(folder_);
    if (replaces) {
      ASSIGN_OR_RETURN(const std::string text, ReadFile(folder_ / kRecord));
      ASSIGN_OR_RETURN(const nlohmann::json record, ParseJson(text));
      const auto pulled = record.at("files").get<std::set<std::string>>();
      // What the user has added stays.
      for (const std::string& name : FilesIn(folder_)) {
        if (name == kRecord || fetched_.contains(name) || pulled.contains(name)) continue;
        RETURN_IF_ERROR(CreateFolders((draft_ / name).parent_path()));
        fs::copy(folder_ / name, draft_ / name, fs::copy_options::copy_symlinks);
      }
    }
    RETURN_IF_ERROR(WriteFile(draft_ / kRecord, nlohmann::json{{"repository", options_.repository},
                                                               {"commit", commit_},
                                                               {"files", fetched_}}
                                                    .dump()));
    if (syncfs(draft.get()) != 0 || renameat2(AT_FDCWD, draft_.c_str(), AT_FDCWD, folder_.c_str(),
                                              replaces ? RENAME_EXCHANGE : 0) != 0)
      return ErrnoError("cannot move the model to " + Quoted(folder_.string()));
    if (replaces) fs::remove_all(draft_);
    return absl::OkStatus();
  }

  static std::vector<std::string> FilesIn(const fs::path& folder) {
    std::vector<std::string> names;
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
      if (entry.is_symlink() || !entry.is_directory())
        names.push_back(entry.path().lexically_relative(folder));
    }
    return names;
  }

  const PullOptions& options_;
  const std::string hub_ =
      std::string(absl::StripSuffix(Variable("HF_ENDPOINT", "https://huggingface.co"), "/"));
  const fs::path folder_;
  const fs::path draft_;
  std::string commit_;
  std::map<std::string, HubFile> files_;
  std::set<std::string> fetched_;
};

}  // namespace

absl::Status Pull(const PullOptions& options, bool json) {
  const fs::path name = options.repository;
  if (!IsPlainPath(name) || std::distance(name.begin(), name.end()) != 2)
    return InvalidArgument("name a model as OWNER/NAME, and not as ", Quoted(options.repository));
  const fs::path data = Variable("XDG_DATA_HOME", Variable("HOME", ".") + "/.local/share");
  const fs::path parent =
      options.folder.empty() ? data / "inferry" / name.parent_path() : fs::path(options.folder);
  const fs::path folder = parent / name.filename();
  if (fs::exists(folder) && !fs::exists(folder / kRecord))
    return InvalidArgument(Quoted(folder.string()),
                           " is there already, and was not pulled; give --out another folder");
  Puller puller(options, folder);
  RETURN_IF_ERROR(ReadingJson([&] { return puller.Run(); }));
  if (json) {
    PrintJson({{"folder", folder.string()}, {"commit", puller.commit()}});
  } else {
    std::cout << folder.string() << "\n";
  }
  return absl::OkStatus();
}

}  // namespace inferry
