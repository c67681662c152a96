#ifndef INFERRY_SERVER_TEXT_TEXT_MODEL_H_
#define INFERRY_SERVER_TEXT_TEXT_MODEL_H_

#include <memory>

#include "server/servable/device_model.h"
#include "server/servable/host_pool.h"
#include "server/text/text_config.h"

namespace inferry {

// The tensors of a text model. Each has one row a text.
inline constexpr char kTextInput[] = "text";
inline constexpr char kPairInput[] = "text_pair";  // Optional. One `text` may serve all pairs.
inline constexpr char kEmbeddingOutput[] = "embedding";
inline constexpr char kScoresOutput[] = "scores";
inline constexpr char kTokenCountOutput[] = "token_count";
inline constexpr char kTruncatedOutput[] = "truncated";

inline constexpr int64_t kMostTexts = 16384;
// What tokenizing takes for each byte of a text.
inline constexpr int64_t kTokenizerBytes = 128;

// Tokenizes texts on the host, runs each as a request of its own length, and gathers the vectors or
// scores. Texts of all callers thus share batches, with no padding.
class TextModel final : public Servable {
 public:
  // All three must outlive it.
  TextModel(const TextConfig& config, const DeviceModel& model, HostPool& pool)
      : config_(config), model_(model), pool_(pool) {}

  const ServableSignature& signature() const override { return signature_; }
  void Infer(InferRequest request, InferDone done) const override;
  bool HasAmpleRoom(const InferRequest& request) const override;

 private:
  struct Run;

  absl::Status Prepare(Run& run) const;
  absl::Status ReadOptions(Run& run) const;
  void Compute(const std::shared_ptr<Run>& run) const;
  void Store(absl::Span<const float> features, size_t row, Run& run) const;

  const TextConfig& config_;
  const DeviceModel& model_;
  HostPool& pool_;
  const ServableSignature signature_ = {.takes_bytes = true};
};

}  // namespace inferry

#endif  // INFERRY_SERVER_TEXT_TEXT_MODEL_H_
