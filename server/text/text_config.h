#ifndef INFERRY_SERVER_TEXT_TEXT_CONFIG_H_
#define INFERRY_SERVER_TEXT_TEXT_CONFIG_H_

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "protos/config.pb.h"
#include "server/text/tokenizer/tokenizer.h"

namespace inferry {

enum class TextTask { kEmbedding, kReranking, kClassification };

// As text-embeddings-inference has it.
inline const char* NameOf(TextTask task) {
  return task == TextTask::kEmbedding   ? "embedding"
         : task == TextTask::kReranking ? "reranker"
                                        : "classifier";
}

// What a Hugging Face folder says about turning text into vectors or scores.
struct TextConfig {
  // Where the files leave a thing open, the error names the setting.
  static absl::StatusOr<std::shared_ptr<const TextConfig>> Read(const std::filesystem::path& folder,
                                                                const config::Model& keys);

  std::string recipe;  // The model file for the engine.
  TextTask task = TextTask::kEmbedding;
  std::unique_ptr<Tokenizer> tokenizer;
  size_t max_tokens = 0;
  bool lowers_case = false;
  // RoBERTa and its kin count positions from this id on, and give that token no position.
  std::optional<int> padding_id;

  std::vector<std::string> pooling;  // As sentence-transformers names the modes.
  bool pools_prompt = true;
  bool normalizes = false;
  size_t dimensions = 0;                       // The folder's default cut, or 0 for none.
  std::map<std::string, std::string> prompts;  // By name.
  std::string default_prompt;

  std::vector<std::string> labels;
  bool is_multi_label = false;
  std::string digest;  // Of all the settings' files.
};

// Whether the folder has a transformer's config and a tokenizer, and is not in Triton's layout.
bool IsTextFolder(const std::filesystem::path& folder);

// The files with the transformer's weights, the main one first, among those that `exists`.
absl::StatusOr<std::vector<std::string>> ChooseWeightFiles(
    absl::string_view model_type, const std::function<bool(const std::string&)>& exists);

}  // namespace inferry

#endif  // INFERRY_SERVER_TEXT_TEXT_CONFIG_H_
