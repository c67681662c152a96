#include "clients/cli/remote/model_caller.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "clients/cli/io/conversion.h"
#include "clients/cli/io/json.h"
#include "clients/cli/remote/connection.h"
#include "engine/base/file.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "engine/tensor/string_elements.h"
#include "server/text/text_model.h"

namespace inferry {
namespace {

absl::StatusOr<TensorSpec> SpecOf(const client::TensorInfo& info) {
  const std::optional<DType> dtype = DTypeFromName(info.datatype);
  if (!dtype) {
    return absl::UnimplementedError(
        absl::StrCat("tensor ", Quoted(info.name), " has the type ", Quoted(info.datatype)));
  }
  const Shape shape(info.shape.begin(), info.shape.end());
  RETURN_IF_ERROR(CheckShape(shape, Emptiness::kAllowed));
  return TensorSpec{info.name, *dtype, shape};
}

// The size of the first axis if all inputs agree on it, or else 0.
int64_t CommonRows(absl::Span<const NamedTensor> inputs) {
  const auto rows = [](const NamedTensor& input) {
    return input.tensor.shape().empty() ? 0 : input.tensor.shape()[0];
  };
  const int64_t first = inputs.empty() ? 0 : rows(inputs[0]);
  return std::ranges::count(inputs, first, rows) == std::ssize(inputs) ? first : 0;
}

client::Input ToClientInput(const NamedTensor& input) {
  const Shape& shape = input.tensor.shape();
  const absl::string_view bytes = AsChars(input.tensor.bytes());
  return {{input.name, std::string(NameOf(input.tensor.dtype())), {shape.begin(), shape.end()}},
          {bytes.data(), bytes.size()}};
}

void KeepRows(int64_t first, int64_t count, client::Input& input) {
  const size_t row_bytes = input.bytes.size() / std::exchange(input.shape[0], count);
  input.bytes = input.bytes.substr(first * row_bytes, count * row_bytes);
}

// Concatenates output `index` of all the answers along its first axis.
absl::StatusOr<NamedTensor> Join(absl::Span<client::Answer> answers, size_t index) {
  ASSIGN_OR_RETURN(TensorSpec spec, SpecOf(answers[0].outputs[index]));
  if (answers.size() == 1) {
    auto* const bytes = reinterpret_cast<std::byte*>(answers[0].outputs[index].bytes.data());
    return NamedTensor{Printable(spec.name), Tensor(spec.dtype, spec.shape, bytes)};
  }
  for (const client::Answer& answer : answers.subspan(1)) {
    const client::Output& part = answer.outputs[index];
    if (spec.shape.empty() || part.shape.size() != spec.shape.size() ||
        part.datatype != NameOf(spec.dtype) ||
        !std::equal(part.shape.begin() + 1, part.shape.end(), spec.shape.begin() + 1))
      return InvalidArgument("output ", Quoted(spec.name), " differs in shape from row to row");
    spec.shape[0] += part.shape[0];
  }
  RETURN_IF_ERROR(Annotate(CheckShape(spec.shape, Emptiness::kAllowed), Quoted(spec.name)));
  Tensor tensor(spec.dtype, spec.shape);
  auto* next = reinterpret_cast<char*>(tensor.mutable_bytes().data());
  for (const client::Answer& answer : answers)
    next += answer.outputs[index].bytes.copy(next, std::string::npos);
  return NamedTensor{Printable(spec.name), tensor};
}

absl::StatusOr<Outcome> OutcomeOf(std::vector<client::Answer> given,
                                  absl::Span<const int64_t> items) {
  const auto memory = std::make_shared<std::vector<client::Answer>>(std::move(given));
  const absl::Span<client::Answer> answers = absl::MakeSpan(*memory);
  Outcome outcome = {.predictions = answers[0].json, .memory = memory};
  for (size_t i = 0; i < answers.size(); ++i) {
    if (answers[i].outputs.size() != answers[0].outputs.size())
      return absl::AbortedError("the model has changed between two requests");
    outcome.parts.push_back({items[i], answers[i].device, answers[i].figures});
  }
  for (size_t i = 0; i < answers[0].outputs.size(); ++i) {
    ASSIGN_OR_RETURN(NamedTensor output, Join(answers, i));
    outcome.outputs.push_back(std::move(output));
  }
  return outcome;
}

std::string FlagsOf(const Json& model) {
  const int multiple = model.value("pad_multiple", 1);
  const std::string precision = model.value("precision", "fp32");
  return absl::StrCat(precision != "fp32" ? " --precision " + precision : "",
                      model.value("pads_with_zeros", false) ? " --padding zeros" : "",
                      multiple > 1 ? absl::StrCat(" --pad-multiple ", multiple) : "");
}

}  // namespace

absl::StatusOr<ModelCaller> ModelCaller::Create(client::Client client, std::string name,
                                                double wait_seconds) {
  ModelCaller caller(std::move(client), std::move(name));
  const auto attempt = [&] { return CallFirst(std::bind_front(&ModelCaller::ReadFacts, &caller)); };
  RETURN_IF_ERROR(WaitForModel(caller.client_, attempt, wait_seconds));
  return caller;
}

bool ModelCaller::HasChanged() const {
  const absl::StatusOr<ModelCaller> now = Create(client_, name_, 0);
  return now.ok() && !now->sha256_.empty() &&
         (now->sha256_ != sha256_ || now->photo_sha256_ != photo_sha256_ ||
          now->server_flags_ != server_flags_);
}

absl::Status ModelCaller::ReadFacts(const client::CallOptions& options) {
  ASSIGN_OR_RETURN(const client::ModelInfo info, client_.Metadata(name_, options));
  const absl::StatusOr<std::string> status = client_.Status(options);
  if (!absl::IsUnimplemented(status.status())) RETURN_IF_ERROR(status.status());

  max_batch_size_ = info.max_batch_size;
  for (const client::TensorInfo& input : info.inputs) {
    if (input.datatype == "BYTES" && (input.name == kTextInput || input.name == kPairInput)) {
      ++text_inputs_;
      continue;
    }
    ASSIGN_OR_RETURN(inputs_.emplace_back(), SpecOf(input));
  }
  for (const client::TensorInfo& output : info.outputs) output_names_.push_back(output.name);
  if (!status.ok()) return absl::OkStatus();
  const Json report = Json::parse(*status);
  device_count_ = std::max(static_cast<int>(report.at("devices").size()), 1);
  int64_t newest = -1;
  for (const Json& model : report.at("models")) {
    int64_t version = 0;
    if (model.at("name") != Printable(name_) || model.at("state") != "READY" ||
        !absl::SimpleAtoi(model.at("version").get<std::string>(), &version) || version < newest)
      continue;
    newest = version;
    sha256_ = model.at("sha256");
    photo_sha256_ = model.at("photo_sha256");
    server_flags_ = FlagsOf(model);
    has_decoder_ = !model.at("decoder").get<std::string>().empty();
  }
  return absl::OkStatus();
}

absl::StatusOr<client::Answer> ModelCaller::Send(
    const std::function<absl::StatusOr<client::Answer>()>& request) const {
  absl::StatusOr<client::Answer> answer = request();
  while (MayComeUp(answer.status()) && is_patient_ && is_patient_()) answer = request();
  return answer;
}

absl::StatusOr<Outcome> ModelCaller::Infer(absl::Span<const NamedTensor> arrays) const {
  ASSIGN_OR_RETURN(const std::vector<NamedTensor> fitted, FitToInputs(arrays, inputs_));
  const int64_t rows = std::max<int64_t>(max_batch_size_ > 0 ? CommonRows(fitted) : 1, 1);
  const int64_t step = std::max<int64_t>(max_batch_size_, 1);
  std::vector<client::Answer> answers;
  std::vector<int64_t> items;
  for (int64_t first = 0; first < rows; first += step) {
    items.push_back(std::min(step, rows - first));
    std::vector<client::Input> inputs;
    for (const NamedTensor& input : fitted) {
      inputs.push_back(ToClientInput(input));
      if (rows > step) KeepRows(first, items.back(), inputs.back());
    }
    ASSIGN_OR_RETURN(answers.emplace_back(), Send([&] { return client_.Infer(name_, inputs); }));
  }
  return OutcomeOf(std::move(answers), items);
}

absl::StatusOr<Outcome> ModelCaller::InferTexts(
    absl::Span<const std::vector<absl::string_view>> lists) const {
  constexpr size_t kMostRows = 512;
  constexpr size_t kAmpleBytes = 1 << 20;
  std::vector<client::Answer> answers;
  std::vector<int64_t> items;
  for (size_t row = 0; row < lists[0].size();) {
    std::vector<std::string> raw(lists.size());
    const size_t first = row;
    for (; row < std::min(lists[0].size(), first + kMostRows) &&
           raw[0].size() + raw.back().size() < kAmpleBytes;
         ++row) {
      for (size_t i = 0; i < lists.size(); ++i) AppendElement(lists[i][row], raw[i]);
    }
    items.push_back(static_cast<int64_t>(row - first));
    std::vector<client::Input> inputs;
    inputs.reserve(lists.size());
    for (size_t i = 0; i < lists.size(); ++i)
      inputs.push_back({{i == 0 ? kTextInput : kPairInput, "BYTES", {items.back()}}, raw[i]});
    ASSIGN_OR_RETURN(answers.emplace_back(),
                     Annotate(Send([&] { return client_.Infer(name_, inputs); }),
                              absl::StrCat("from line ", first + 1, " on")));
  }
  return OutcomeOf(std::move(answers), items);
}

absl::StatusOr<Outcome> ModelCaller::Detect(absl::string_view photo,
                                            const client::CallOptions& options) const {
  ASSIGN_OR_RETURN(const client::Answer answer, Send([&] {
                     return client_.Detect(name_, {photo.data(), photo.size()}, options);
                   }));
  return OutcomeOf({answer}, {1});
}

}  // namespace inferry
