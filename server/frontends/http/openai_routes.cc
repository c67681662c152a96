// OpenAI's embeddings and models, and the rerank route of Cohere and Jina.

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "engine/base/file.h"
#include "server/frontends/http/json_writer.h"
#include "server/frontends/http/text_call.h"

namespace inferry {
namespace {

std::string Summary(const std::string& model, const TextCall::Results& results) {
  return absl::StrCat(R"("model":)", JsonString(model), R"(,"usage":{"prompt_tokens":)",
                      results.tokens, R"(,"total_tokens":)", results.tokens, R"(},"truncated":[)",
                      absl::StrJoin(results.truncated, ","), "]");
}

// A folder does not say when its model was made.
nlohmann::json Describe(const std::string& name) {
  return {{"id", name}, {"object", "model"}, {"created", 0}, {"owned_by", "inferry"}};
}

}  // namespace

absl::Status OpenAiEmbeddings(TextCall& call) {
  ASSIGN_OR_RETURN(const auto model, call.FindModel({TextTask::kEmbedding}));
  ASSIGN_OR_RETURN(const auto texts, call.TextsIn("input"));
  const auto format = MemberOr<std::string>(call.body(), "encoding_format", "float");
  if (format != "float" && format != "base64")
    return InvalidArgument("encoding_format is ", Quoted(format), "; it must be float or base64");
  call.Infer(texts, {}, [format, name = model->settings.name](const TextCall::Results& results) {
    std::string json = R"({"object":"list","data":[)";
    for (int64_t i = 0; i < results.values.shape()[0]; ++i) {
      const Tensor row = results.Row(i);
      absl::StrAppend(
          &json, i > 0 ? "," : "", R"({"object":"embedding","index":)", i, R"(,"embedding":)",
          format == "float" ? JsonArray(row) : '"' + absl::Base64Escape(AsChars(row.bytes())) + '"',
          "}");
    }
    absl::StrAppend(&json, "],", Summary(name, results), "}");
    return json;
  });
  return absl::OkStatus();
}

absl::Status OpenAiModels(TextCall& call) {
  nlohmann::json list = nlohmann::json::array();
  for (const auto& [name, row] : call.models().Rows()) {
    if (!row.serving.empty() && row.serving.rbegin()->second->settings.text != nullptr)
      list.push_back(Describe(name));
  }
  call.Answer(nlohmann::json{{"object", "list"}, {"data", list}}.dump());
  return absl::OkStatus();
}

absl::Status OpenAiModel(TextCall& call) {
  ASSIGN_OR_RETURN(const auto model, call.FindModel());
  call.Answer(Describe(model->settings.name).dump());
  return absl::OkStatus();
}

absl::Status CohereRerank(TextCall& call) {
  ASSIGN_OR_RETURN(const auto model, call.FindModel({TextTask::kReranking}));
  ASSIGN_OR_RETURN(const auto documents, call.TextsIn("documents"));
  const auto top = MemberOr<int64_t>(call.body(), "top_n", std::ssize(documents));
  if (top < 1) return InvalidArgument("top_n is ", top, "; it must be 1 or more");
  const bool returns_documents = MemberOr(call.body(), "return_documents", false);
  call.Infer({call.body().at("query").get_ref<const std::string&>()}, documents,
             [=, name = model->settings.name](const TextCall::Results& results) {
               const absl::Span<const float> scores = results.values.values<float>();
               nlohmann::json list;
               for (const size_t i : BestFirst(scores)) {
                 if (std::ssize(list) == top) break;
                 list.push_back({{"index", i}, {"relevance_score", scores[i]}});
                 if (returns_documents) list.back()["document"]["text"] = std::string(documents[i]);
               }
               return absl::StrCat(R"({"results":)", list.dump(), ",", Summary(name, results), "}");
             });
  return absl::OkStatus();
}

}  // namespace inferry
