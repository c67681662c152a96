#include "server/text/text_model.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>
#include <numeric>

#include "absl/strings/match.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "engine/tensor/string_elements.h"
#include "server/base/within_memory.h"
#include "server/servable/fan_out.h"
#include "server/servable/host_stage.h"
#include "server/servable/parameters.h"
#include "server/text/text_encoding.h"

namespace inferry {
namespace {

absl::StatusOr<std::vector<ByteSpans>> TextsOf(const InferTensor& input) {
  RETURN_IF_ERROR(CheckShape(input.shape));
  const int64_t count = IsKnown(input.shape) ? ElementCount(input.shape) : 0;
  if (count < 1 || count > kMostTexts)
    return InvalidArgument("it has ", count, " texts; a request may have 1 to ", kMostTexts);
  std::vector<ByteSpans> texts;
  ByteSpanReader reader(input.data);
  while (std::ssize(texts) < count) {
    std::optional<ByteSpans> text = ReadElement(reader);
    if (!text) break;
    if (TotalSize(*text) > kLongestText)
      return InvalidArgument("text ", texts.size(), " has ", TotalSize(*text),
                             " bytes, and a text may have ", kLongestText);
    texts.push_back(*std::move(text));
  }
  if (std::ssize(texts) == count && reader.AtEnd()) return texts;
  return InvalidArgument("its bytes are not the ", count, " elements that its shape says");
}

}  // namespace

struct TextModel::Run {
  InferRequest request;
  InferDone done;
  TextOptions options;
  bool normalizes = false;
  bool keeps_logits = false;
  int64_t width = 0;
  std::vector<EncodedText> texts;
  MemoryClaim token_memory;
  std::optional<Tensor> results;
  Duration tokenizing{};
  std::mutex mutex;  // Guards the response's statistics.
  InferResponse response;
};

void TextModel::Infer(InferRequest request, InferDone done) const {
  const auto run = std::make_shared<Run>();
  run->request = std::move(request);
  run->done = std::move(done);
  const absl::Status status = pool_.Admit(JobFor(model_, run->request, [this, run] {
    const TimePoint start = Clock::now();
    const absl::Status prepared = WithinMemory([&] { return Prepare(*run); });
    run->tokenizing = Clock::now() - start;
    prepared.ok() ? Compute(run) : run->done(prepared);
  }));
  if (!status.ok()) run->done(status);
}

bool TextModel::HasAmpleRoom(const InferRequest& request) const {
  return pool_.HasAmpleRoom(model_.hosted().name, request.held_bytes) &&
         model_.HasAmpleRoom(static_cast<int64_t>(model_.window()), 0);
}

absl::Status TextModel::ReadOptions(Run& run) const {
  const InferRequest& request = run.request;
  const int64_t features = model_.hosted().signature.outputs[0].shape.back();
  run.width = features;
  ASSIGN_OR_RETURN(run.options.truncates, BoolParameter(request, "truncate", true));
  ASSIGN_OR_RETURN(const absl::string_view side, StringParameter(request, "truncation_direction"));
  run.options.keeps_end = absl::EqualsIgnoreCase(side, "left");
  if (!side.empty() && !run.options.keeps_end && !absl::EqualsIgnoreCase(side, "right"))
    return InvalidArgument("truncation_direction is ", Quoted(side), "; it must be left or right");
  ASSIGN_OR_RETURN(const absl::string_view prompt_name, StringParameter(request, "prompt_name"));
  ASSIGN_OR_RETURN(run.options.prompt, FindPrompt(config_, prompt_name));
  ASSIGN_OR_RETURN(run.keeps_logits, BoolParameter(request, "raw_scores", false));
  if (config_.task != TextTask::kEmbedding) return absl::OkStatus();
  ASSIGN_OR_RETURN(run.normalizes, BoolParameter(request, "normalize", config_.normalizes));
  const auto usual =
      config_.dimensions == 0 ? features : std::min<uint64_t>(config_.dimensions, features);
  ASSIGN_OR_RETURN(const double dimensions,
                   NumberParameter(request, "dimensions", static_cast<double>(usual), 1,
                                   static_cast<int>(features)));
  run.width = static_cast<int64_t>(dimensions);
  return absl::OkStatus();
}

absl::Status TextModel::Prepare(Run& run) const {
  const InferRequest& request = run.request;
  RETURN_IF_ERROR(ReadOptions(run));
  std::vector<ByteSpans> firsts;
  std::vector<ByteSpans> seconds;
  for (const InferTensor& input : request.inputs) {
    std::vector<ByteSpans>& texts = input.name == kPairInput ? seconds : firsts;
    if ((input.name != kTextInput && input.name != kPairInput) || !input.is_bytes() ||
        !texts.empty())
      return InvalidArgument("input ", Quoted(input.name),
                             " is refused; the model takes \"text\" and optionally \"text_pair\", "
                             "once each and as BYTES");
    ASSIGN_OR_RETURN(texts, Annotate(TextsOf(input), "input " + Quoted(input.name)));
  }
  if (firsts.size() == 1 && !seconds.empty()) firsts.resize(seconds.size(), ByteSpans(firsts[0]));
  if (firsts.empty() || (!seconds.empty() && seconds.size() != firsts.size()))
    return InvalidArgument("the request has ", firsts.size(), " of \"text\" and ", seconds.size(),
                           " of \"text_pair\"");

  const int64_t rows = std::ssize(firsts);
  run.response.memory = request.memory.Sibling();
  RETURN_IF_ERROR(
      run.response.memory.Resize(rows * run.width * int64_t{sizeof(float)}, "the answer"));
  run.token_memory = request.memory.Sibling();
  Tensor counts(DType::kInt32, {rows});
  Tensor truncated(DType::kBool, {rows});
  int64_t kept_bytes = 0;
  for (int64_t i = 0; i < rows; ++i) {
    RETURN_IF_ERROR(pool_.CheckStillWanted(request));
    std::array<std::string, 2> storage;
    const absl::string_view first = Contiguous(firsts[i], storage[0]);
    const auto second =
        seconds.empty() ? std::nullopt : std::optional(Contiguous(seconds[i], storage[1]));
    RETURN_IF_ERROR(run.token_memory.Resize(
        kept_bytes + kTokenizerBytes * (std::ssize(first) + std::ssize(second.value_or(""))),
        "tokenizing"));
    ASSIGN_OR_RETURN(EncodedText text, Annotate(EncodeText(config_, run.options, first, second),
                                                absl::StrCat("text ", i)));
    kept_bytes += static_cast<int64_t>(text.tokens.capacity() * sizeof(TextToken));
    counts.mutable_values<int32_t>()[i] = static_cast<int32_t>(text.tokens.size());
    truncated.mutable_values<uint8_t>()[i] = text.is_truncated;
    run.texts.push_back(std::move(text));
  }
  run.token_memory.Set(kept_bytes);
  run.results.emplace(DType::kFloat32, Shape{rows, run.width});
  run.response.outputs = {
      InferTensor::Of(config_.task == TextTask::kEmbedding ? kEmbeddingOutput : kScoresOutput,
                      *run.results),
      InferTensor::Of(kTokenCountOutput, counts), InferTensor::Of(kTruncatedOutput, truncated)};
  return absl::OkStatus();
}

void TextModel::Compute(const std::shared_ptr<Run>& run) const {
  const auto start = [this, run](size_t row, const StepDone& done) {
    InferRequest step = run->request.Step(/*is_first=*/row == 0);
    step.inputs = ModelInputs(config_, model_.hosted().signature, run->texts[row]);
    model_.Infer(std::move(step),
                 [this, run, row, done](const absl::StatusOr<InferResponse>& answer) {
                   if (answer.ok()) {
                     Store(answer->outputs[0].AsTensor().values<float>(), row, *run);
                     const std::lock_guard lock(run->mutex);
                     run->response.stats.Add(answer->stats);
                   }
                   done(answer.status());
                 });
  };
  FanOut(run->texts.size(), model_.window(), start, [run](const absl::Status& status) {
    run->response.stats.tokenizing = run->tokenizing;
    status.ok() ? run->done(std::move(run->response)) : run->done(status);
  });
}

void TextModel::Store(absl::Span<const float> features, size_t row, Run& run) const {
  const absl::Span<float> result =
      run.results->mutable_values<float>().subspan(row * run.width, run.width);
  std::ranges::copy(features.first(run.width), result.begin());
  double divisor = 1;
  if (run.normalizes) {
    constexpr double kSmallestLength = 1e-12;
    divisor =
        std::max(std::sqrt(std::inner_product(result.begin(), result.end(), result.begin(), 0.0)),
                 kSmallestLength);
  } else if (config_.task == TextTask::kEmbedding || run.keeps_logits) {
    return;
  } else if (result.size() == 1 || config_.is_multi_label) {
    for (float& score : result) score = 1 / (1 + std::exp(-score));
  } else {
    const float most = std::ranges::max(result);
    for (float& score : result) score = std::exp(score - most);
    divisor = std::accumulate(result.begin(), result.end(), 0.0);
  }
  for (float& value : result) value = static_cast<float>(value / divisor);
}

}  // namespace inferry
