// The routes of Hugging Face's text-embeddings-inference.

#include <algorithm>

#include "absl/strings/str_join.h"
#include "server/frontends/http/json_writer.h"
#include "server/frontends/http/text_call.h"
#include "server/text/text_encoding.h"
#include "server/text/text_model.h"

namespace inferry {
namespace {

using Json = nlohmann::json;

absl::string_view TextOf(const Json& value) { return value.get_ref<const std::string&>(); }

}  // namespace

absl::Status TeiAny(TextCall& call) {
  ASSIGN_OR_RETURN(const auto model, call.FindModel());
  if (model->settings.text->task == TextTask::kEmbedding) return TeiEmbed(call);
  return call.body().contains("query") ? TeiRerank(call) : TeiPredict(call);
}

absl::Status TeiEmbed(TextCall& call) {
  RETURN_IF_ERROR(call.FindModel({TextTask::kEmbedding}).status());
  ASSIGN_OR_RETURN(const auto texts, call.TextsIn("inputs"));
  call.Infer(texts, {}, [](const TextCall::Results& results) {
    std::string json;
    for (int64_t i = 0; i < results.values.shape()[0]; ++i)
      absl::StrAppend(&json, i > 0 ? "," : "[", JsonArray(results.Row(i)));
    return json += "]";
  });
  return absl::OkStatus();
}

absl::Status TeiRerank(TextCall& call) {
  RETURN_IF_ERROR(call.FindModel({TextTask::kReranking}).status());
  ASSIGN_OR_RETURN(const auto texts, call.TextsIn("texts"));
  const bool returns_text = MemberOr(call.body(), "return_text", false);
  call.Infer({TextOf(call.body().at("query"))}, texts, [=](const TextCall::Results& results) {
    const absl::Span<const float> scores = results.values.values<float>();
    Json list;
    for (const size_t i : BestFirst(scores)) {
      list.push_back({{"index", i}, {"score", scores[i]}});
      if (returns_text) list.back()["text"] = std::string(texts[i]);
    }
    return list.dump();
  });
  return absl::OkStatus();
}

absl::Status TeiPredict(TextCall& call) {
  ASSIGN_OR_RETURN(const auto model,
                   call.FindModel({TextTask::kClassification, TextTask::kReranking}));
  const Json& inputs = call.body().at("inputs");
  const bool is_batch = inputs.is_array() && !inputs.empty() && inputs[0].is_array();
  std::vector<absl::string_view> texts;
  std::vector<absl::string_view> pairs;
  for (size_t i = 0; i < (is_batch ? inputs.size() : 1); ++i) {
    const Json& input = is_batch ? inputs[i] : inputs;
    if (input.empty() || input.size() > 2 || (is_batch && input.size() != inputs[0].size()))
      return InvalidArgument(
          "inputs must be a text, a pair, or a list of such lists that are all of one length");
    texts.push_back(TextOf(input.front()));
    if (input.size() == 2) pairs.push_back(TextOf(input.back()));
  }
  call.Infer(texts, pairs,
             [is_batch, config = model->settings.text](const TextCall::Results& results) {
               Json lists;
               for (int64_t row = 0; row < results.values.shape()[0]; ++row) {
                 const absl::Span<const float> scores = results.Row(row).values<float>();
                 Json& list = lists.emplace_back();
                 for (const size_t i : BestFirst(scores))
                   list.push_back({{"label", config->labels[i]}, {"score", scores[i]}});
               }
               return (is_batch ? lists : lists[0]).dump();
             });
  return absl::OkStatus();
}

absl::Status TeiTokenize(TextCall& call) {
  constexpr int64_t kAnswerBytes = 160;  // For each byte of text, at the worst.
  ASSIGN_OR_RETURN(const auto model, call.FindModel());
  const TextConfig& config = *model->settings.text;
  ASSIGN_OR_RETURN(const auto texts, call.TextsIn("inputs"));
  ASSIGN_OR_RETURN(const std::string prompt,
                   FindPrompt(config, MemberOr<std::string>(call.body(), "prompt_name", "")));
  const MemoryClaim memory = call.NewClaim();
  size_t total = 0;
  for (const absl::string_view text : texts) total += prompt.size() + text.size() + 1;
  if (total > kLongestText)
    return InvalidArgument("the texts have ", total, " bytes together, and may have ",
                           kLongestText);
  RETURN_IF_ERROR(
      memory.Resize(static_cast<int64_t>(total) * (kTokenizerBytes + kAnswerBytes), "tokenizing"));
  std::vector<std::string> lists;
  for (const absl::string_view given : texts) {
    const std::string text = absl::StrCat(prompt, given);
    ASSIGN_OR_RETURN(std::vector<TextToken> tokens, config.tokenizer->Encode(text));
    if (MemberOr(call.body(), "add_special_tokens", true))
      tokens = config.tokenizer->Assemble(tokens, nullptr);
    const auto write = [&](std::string* json, const TextToken& token) {
      const auto [begin, end] = token.origin.value_or(TextRange());
      absl::StrAppend(json, R"({"id":)", token.id, R"(,"text":)",
                      JsonString(token.origin ? text.substr(begin, end - begin)
                                              : config.tokenizer->AddedText(token.id)),
                      R"(,"special":)", token.is_special ? "true" : "false",
                      token.origin ? absl::StrCat(R"(,"start":)", begin, R"(,"stop":)", end, "}")
                                   : R"(,"start":null,"stop":null})");
    };
    lists.push_back(absl::StrCat("[", absl::StrJoin(tokens, ",", write), "]"));
  }
  call.Answer(absl::StrCat("[", absl::StrJoin(lists, ","), "]"));
  return absl::OkStatus();
}

absl::Status TeiInfo(TextCall& call) {
  ASSIGN_OR_RETURN(const auto model, call.FindModel());
  const TextConfig& config = *model->settings.text;
  Json type;
  if (config.task == TextTask::kEmbedding) type["pooling"] = absl::StrJoin(config.pooling, ",");
  for (size_t i = 0; i < config.labels.size(); ++i) {
    type["id2label"][absl::StrCat(i)] = config.labels[i];
    type["label2id"][config.labels[i]] = i;
  }
  const QueueOptions& queue = model->hosted->queue;
  const Precision precision = model->settings.kernels.precision;
  const Json info = {{"model_id", model->settings.name},
                     {"served_model_name", model->settings.name},
                     {"model_sha", model->sha256},
                     {"model_dtype", precision == Precision::kFp32   ? "float32"
                                     : precision == Precision::kFp16 ? "float16"
                                                                     : "int8"},
                     {"model_type", {{NameOf(config.task), type}}},
                     {"max_concurrent_requests", HostPool::kMostWaiting},
                     {"max_input_length", config.max_tokens},
                     {"max_batch_tokens", config.max_tokens * queue.max_batch_items},
                     {"max_batch_requests", queue.max_batch_items},
                     {"max_client_batch_size", kMostTexts},
                     {"auto_truncate", true},
                     {"version", INFERRY_VERSION}};
  call.Answer(info.dump());
  return absl::OkStatus();
}

}  // namespace inferry
