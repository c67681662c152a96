#ifndef INFERRY_SERVER_PHOTO_RECIPE_H_
#define INFERRY_SERVER_PHOTO_RECIPE_H_

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/core/model_notes.h"
#include "engine/core/signature.h"
#include "protos/config.pb.h"
#include "server/photo/decoder.h"
#include "server/photo/photo_input.h"

namespace inferry {

// All that it takes to give a model a photo and to read its answer. An error in either half is
// FAILED_PRECONDITION, and says what the user must set.
struct PhotoRecipe {
  // `settings` override `notes`, as `labels` do unless they are empty.
  static PhotoRecipe Make(const Signature& signature, const ModelNotes& notes,
                          const config::Photo& settings, std::vector<std::string> labels);

  // Settles what only a run of the model can tell: which class is a CTC model's blank.
  using Runner = std::function<absl::StatusOr<std::vector<Tensor>>(const Tensor& input)>;
  void Probe(const Runner& run);

  // Whether a photo gets a decoded answer.
  absl::Status status() const { return input.ok() ? decoding : input.status(); }

  // `outputs` are as the model gave them. It needs a decoder.
  absl::StatusOr<Findings> Decode(std::vector<Tensor> outputs, const Framing& framing,
                                  const DecoderOptions& chosen) const;

  absl::StatusOr<PhotoInput> input = absl::FailedPreconditionError("it is not loaded");
  const Decoder* decoder = nullptr;
  absl::Status decoding;
  DecoderOptions options;
  ModelNotes notes;  // Without the labels.
  std::vector<std::string> labels;
  bool is_meant = false;  // Something says that the model is for photos, so its errors are news.

 private:
  ModelOutputs Read(std::vector<Tensor> outputs, const Framing& framing,
                    const DecoderOptions& chosen) const;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_PHOTO_RECIPE_H_
