#ifndef INFERRY_SERVER_FRONTENDS_HTTP_TEXT_CALL_H_
#define INFERRY_SERVER_FRONTENDS_HTTP_TEXT_CALL_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/json.h"
#include "server/frontends/http/infer_route.h"

namespace inferry {

// Whose protocol a text route speaks, which decides the form of its errors.
enum class TextDialect { kOpenAi, kTei };

// Gives an error the form that the dialect's clients read.
HttpResponse AsTextError(TextDialect dialect, HttpResponse error);

// One request to a text route, from its JSON to its answer.
class TextCall : public std::enable_shared_from_this<TextCall> {
 public:
  // Each may throw on a missing key or a wrong type, which fails the call.
  using Handler = absl::Status (*)(TextCall&);
  struct Results {
    Tensor Row(size_t row) const;

    Tensor values;  // [texts, features]
    int64_t tokens = 0;
    std::vector<size_t> truncated;  // Positions of the texts that were cut.
  };
  using Writer = std::function<std::string(const Results&)>;

  // Parses the body, waits for a model that is loaded on demand, and calls the handler.
  // `service` and `offload` must outlive the call.
  static void Start(InferenceService& service, const Offload& offload, TextDialect dialect,
                    Handler handler, HttpCall call);

  TextCall(InferenceService& service, const Offload& offload, TextDialect dialect, HttpCall call)
      : service_(service), offload_(offload), dialect_(dialect), call_(std::move(call)) {}

  const nlohmann::json& body() const { return body_; }
  const ModelTable& models() const { return service_.repository().table(); }
  // The model that the body or the path names. With no name, it is the only one of these tasks.
  absl::StatusOr<std::shared_ptr<const ServedModel>> FindModel(std::vector<TextTask> tasks = {});
  // A string or a list of strings.
  absl::StatusOr<std::vector<absl::string_view>> TextsIn(const char* key) const;
  MemoryClaim NewClaim() const { return service_.Claim(name_); }

  // Each of these ends the call. Infer passes the body's options on, to the model that was found.
  void Infer(const std::vector<absl::string_view>& texts,
             const std::vector<absl::string_view>& pairs, const Writer& write);
  void Answer(std::string json);

 private:
  absl::Status Parse();
  void Finish(const Writer& write, const InferResponse& response);
  void Fail(const absl::Status& status);

  InferenceService& service_;
  const Offload& offload_;
  const TextDialect dialect_;
  HttpCall call_;
  nlohmann::json body_ = nlohmann::json::object();
  std::string name_;
};

// The handlers, in openai_routes.cc and tei_routes.cc.
absl::Status OpenAiEmbeddings(TextCall& call);
absl::Status OpenAiModels(TextCall& call);
absl::Status OpenAiModel(TextCall& call);
absl::Status CohereRerank(TextCall& call);
absl::Status TeiAny(TextCall& call);
absl::Status TeiEmbed(TextCall& call);
absl::Status TeiRerank(TextCall& call);
absl::Status TeiPredict(TextCall& call);
absl::Status TeiTokenize(TextCall& call);
absl::Status TeiInfo(TextCall& call);

// The positions of the scores, the best first.
std::vector<size_t> BestFirst(absl::Span<const float> scores);

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_HTTP_TEXT_CALL_H_
