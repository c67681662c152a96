#include "server/text/text_config.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "engine/base/encoder_recipe.h"
#include "engine/base/file.h"
#include "engine/base/json.h"
#include "server/base/sha256.h"
#include "server/base/text_file.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr size_t kLargestFile = size_t{128} << 20;
constexpr int64_t kMostTokens = 131072;

// The older flags and the newer names, in the order in which their results are concatenated.
constexpr std::pair<const char*, const char*> kPoolings[] = {
    {"pooling_mode_cls_token", "cls"},
    {"pooling_mode_max_tokens", "max"},
    {"pooling_mode_mean_tokens", "mean"},
    {"pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens"},
    {"pooling_mode_weightedmean_tokens", "weightedmean"},
    {"pooling_mode_lasttoken", "lasttoken"}};

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::string LastWord(const std::string& dotted) { return dotted.substr(dotted.rfind('.') + 1); }

class FolderReader {
 public:
  FolderReader(const fs::path& folder, const config::Model& keys, TextConfig& result)
      : folder_(folder), keys_(keys), result_(result) {}

  absl::Status Read() {
    RETURN_IF_ERROR(With("config.json", &FolderReader::ReadModel));
    if (result_.task == TextTask::kEmbedding)
      RETURN_IF_ERROR(With("modules.json", &FolderReader::ReadModules));
    RETURN_IF_ERROR(With("tokenizer_config.json", &FolderReader::ReadTokenizerConfig));
    RETURN_IF_ERROR(With("sentence_bert_config.json", &FolderReader::ReadLength));
    RETURN_IF_ERROR(With("config_sentence_transformers.json", &FolderReader::ReadPrompts));
    if (keys_.pooling() != config::Pooling::auto_ && result_.task == TextTask::kEmbedding)
      result_.pooling = {config::Pooling::Kind_Name(keys_.pooling())};
    if (result_.pooling.empty() && result_.task == TextTask::kEmbedding)
      return InvalidArgument(
          "its files do not say how to pool its tokens; set pooling (--pooling) to mean, cls, max "
          "or lasttoken, as the model's card says");
    if (keys_.max_tokens() > 0) length_ = keys_.max_tokens();
    if (std::min(length_, positions_) > kMostTokens)
      return InvalidArgument("its files give no limit of up to ", kMostTokens,
                             " tokens; set max_tokens");
    result_.max_tokens = std::max<int64_t>(std::min(length_, positions_), 0);
    RETURN_IF_ERROR(ReadTokenizer());
    for (const std::string& mode : result_.pooling)
      recipe_["pooling"].push_back(mode == "max" ? "max" : "sum");
    result_.recipe = Json{{"encoder", recipe_}}.dump();
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<std::string> Text(const fs::path& name) {
    ASSIGN_OR_RETURN(const UniqueFd file, OpenRegularFile(folder_ / name));
    if (FileSize(file.get()).value_or(0) > kLargestFile)
      return InvalidArgument(Quoted(name.string()), " has more than 128 MiB");
    ASSIGN_OR_RETURN(const std::string text, ReadFile(folder_ / name));
    result_.digest = Sha256(result_.digest + text);
    return Annotate(NormalizeText(text), Quoted(name.string()));
  }

  // Passes a file to `read`, if it is there.
  template <typename Read>
  absl::Status With(const fs::path& name, Read read) {
    if (!Exists(folder_ / name)) return absl::OkStatus();
    ASSIGN_OR_RETURN(const std::string text, Text(name));
    const absl::StatusOr<Json> json = ParseJson(text);
    return Annotate(
        json.ok() ? ReadingJson([&] { return std::invoke(read, this, *json); }) : json.status(),
        Quoted(name.string()));
  }

  absl::Status ReadModel(const Json& config) {
    const std::string type = config.at("model_type");
    ASSIGN_OR_RETURN(recipe_["files"], ChooseWeightFiles(type, [&](const std::string& name) {
                       return Exists(folder_ / name);
                     }));
    recipe_["config"] = config;
    const bool is_like_roberta = type.ends_with("roberta") || type == "camembert";
    if (is_like_roberta || type == "mpnet")
      result_.padding_id = std::clamp(MemberOr(config, "pad_token_id", 1), 0, 1 << 24);
    positions_ = MemberOr(config, "max_position_embeddings", INT32_MAX) -
                 int64_t{result_.padding_id.value_or(-1)} - 1;

    const auto classes = MemberOr<std::vector<std::string>>(config, "architectures", {});
    if (classes.empty() || !classes[0].ends_with("ForSequenceClassification"))
      return absl::OkStatus();
    const auto names = MemberOr<std::map<std::string, std::string>>(
        config, "id2label", {{"0", "LABEL_0"}, {"1", "LABEL_1"}});
    for (size_t i = 0; i < names.size(); ++i) {
      if (!names.contains(absl::StrCat(i))) return InvalidArgument("id2label lacks class ", i);
      result_.labels.push_back(names.at(absl::StrCat(i)));
    }
    result_.task = names.size() == 1 ? TextTask::kReranking : TextTask::kClassification;
    result_.is_multi_label =
        MemberOr<std::string>(config, "problem_type", "") == "multi_label_classification";
    // An export has its head inside.
    const std::string file = recipe_["files"][0];
    if (file.ends_with(".onnx")) return absl::OkStatus();
    result_.pooling = {"cls"};
    const char* hidden = type == "bert"         ? "pooler.dense"
                         : type == "distilbert" ? "pre_classifier"
                                                : "classifier.dense";
    recipe_["layers"] = {
        {{"file", file}, {"name", hidden}, {"activation", type == "distilbert" ? "relu" : "tanh"}},
        {{"file", file},
         {"name", result_.padding_id ? "classifier.out_proj" : "classifier"},
         {"activation", "identity"}}};
    return absl::OkStatus();
  }

  absl::Status ReadModules(const Json& modules) {
    for (const Json& module : modules) {
      const std::string type = LastWord(module.at("type"));
      module_ = module.at("path").get<std::string>();
      if (module_.is_absolute() || std::ranges::count(module_, "..") > 0)
        return InvalidArgument("the path ", Quoted(module_.string()), " leads out of the folder");
      const bool has_config = type == "Pooling" || (type == "Dense" && !result_.normalizes);
      if (!has_config && type != "Normalize" && (type != "Transformer" || !module_.empty()))
        return absl::UnimplementedError(absl::StrCat(
            "the module ", Quoted(type), " at ", Quoted(module_.string()), " is not supported"));
      result_.normalizes |= type == "Normalize";
      if (!has_config) continue;
      if (!Exists(folder_ / module_ / "config.json"))
        return InvalidArgument(Quoted((module_ / "config.json").string()), " is missing");
      RETURN_IF_ERROR(With(module_ / "config.json", type == "Dense" ? &FolderReader::ReadDense
                                                                    : &FolderReader::ReadPooling));
    }
    return absl::OkStatus();
  }

  absl::Status ReadPooling(const Json& config) {
    result_.pools_prompt = MemberOr(config, "include_prompt", true);
    for (const auto& [flag, mode] : kPoolings) {
      if (MemberOr(config, flag, false)) result_.pooling.emplace_back(mode);
    }
    if (const Json named = config.value("pooling_mode", Json()); !named.is_null())
      result_.pooling =
          (named.is_array() ? named : Json::array({named})).get<std::vector<std::string>>();
    for (const std::string& mode : result_.pooling) {
      if (std::ranges::none_of(kPoolings, [&](const auto& known) { return mode == known.second; }))
        return absl::UnimplementedError(
            absl::StrCat("the pooling ", Quoted(mode), " is not supported"));
    }
    return absl::OkStatus();
  }

  absl::Status ReadDense(const Json& config) {
    const std::string file = module_ / "model.safetensors";
    if (!Exists(folder_ / file))
      return InvalidArgument(Quoted(file), " is missing; PyTorch's .bin files are not read");
    recipe_["files"].push_back(file);
    const std::string activation =
        LastWord(MemberOr<std::string>(config, "activation_function", "Tanh"));
    recipe_["layers"].push_back({{"file", file},
                                 {"name", "linear"},
                                 {"activation", absl::AsciiStrToLower(activation)},
                                 {"residual", MemberOr(config, "use_residual", false)}});
    return absl::OkStatus();
  }

  absl::Status ReadTokenizerConfig(const Json& config) {
    length_ = MemberOr(config, "model_max_length", INT32_MAX);  // "No limit" is written as 1e30.
    tokenizer_config_ = config.dump();
    return absl::OkStatus();
  }

  absl::Status ReadLength(const Json& config) {
    length_ = MemberOr(config, "max_seq_length", length_);
    result_.lowers_case = MemberOr(config, "do_lower_case", false);
    return absl::OkStatus();
  }

  absl::Status ReadPrompts(const Json& config) {
    result_.prompts = MemberOr(config, "prompts", result_.prompts);
    result_.dimensions = MemberOr<size_t>(config, "truncate_dim", 0);
    const auto name = MemberOr<std::string>(config, "default_prompt_name", "");
    if (!name.empty()) result_.default_prompt = config.at("prompts").at(name);
    return absl::OkStatus();
  }

  absl::Status ReadTokenizer() {
    const bool is_plain = !Exists(folder_ / "tokenizer.json") && Exists(folder_ / "vocab.txt");
    const char* name = is_plain ? "vocab.txt" : "tokenizer.json";
    ASSIGN_OR_RETURN(const std::string text, Text(name));
    ASSIGN_OR_RETURN(result_.tokenizer,
                     Annotate(is_plain ? Tokenizer::FromVocabulary(text, tokenizer_config_)
                                       : Tokenizer::Parse(text),
                              Quoted(name)));
    const std::vector<TextToken> none;
    if (result_.tokenizer->Assemble(none, &none).size() < result_.max_tokens)
      return absl::OkStatus();
    return InvalidArgument("a limit of ", result_.max_tokens,
                           " tokens leaves no room for text; set max_tokens");
  }

  const fs::path& folder_;
  const config::Model& keys_;
  TextConfig& result_;
  Json recipe_ = {{"pooling", Json::array()}, {"layers", Json::array()}};
  fs::path module_;  // The one that is being read.
  std::string tokenizer_config_ = "{}";
  int64_t length_ = INT32_MAX;
  int64_t positions_ = INT32_MAX;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const TextConfig>> TextConfig::Read(const fs::path& folder,
                                                                   const config::Model& keys) {
  auto config = std::make_shared<TextConfig>();
  RETURN_IF_ERROR(FolderReader(folder, keys, *config).Read());
  return config;
}

bool IsTextFolder(const fs::path& folder) {
  return Exists(folder / "config.json") && !Exists(folder / "config.pbtxt") &&
         (Exists(folder / "tokenizer.json") || Exists(folder / "tokenizer_config.json") ||
          Exists(folder / "vocab.txt"));
}

absl::StatusOr<std::vector<std::string>> ChooseWeightFiles(
    absl::string_view model_type, const std::function<bool(const std::string&)>& exists) {
  const bool is_built = std::ranges::count(kBuiltEncoders, model_type) > 0;
  if (is_built && exists("model.safetensors")) return std::vector<std::string>{"model.safetensors"};
  for (const std::string name : {"model.onnx", "onnx/model.onnx"}) {
    std::vector files = {name, name + "_data", name + ".data"};
    std::erase_if(files, std::not_fn(exists));
    if (exists(name)) return files;
  }
  if (is_built)
    return InvalidArgument(
        "it has neither model.safetensors nor onnx/model.onnx; PyTorch's .bin files are not read");
  return absl::UnimplementedError(
      absl::StrCat("its model_type is ", Quoted(model_type),
                   ", which needs model.onnx or onnx/model.onnx; safetensors are read for ",
                   absl::StrJoin(kBuiltEncoders, ", ")));
}

}  // namespace inferry
