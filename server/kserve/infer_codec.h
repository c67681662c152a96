#ifndef INFERRY_SERVER_KSERVE_INFER_CODEC_H_
#define INFERRY_SERVER_KSERVE_INFER_CODEC_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "protos/inference.pb.h"
#include "server/servable/servable.h"

namespace inferry::kserve {

// What the transport knows of a call.
struct Call {
  TimePoint deadline = kNever;
  CancelFlag cancelled;  // May be null.
  // In place of the message's raw contents, so that they need not be copied there.
  std::vector<ByteSpans> raw_inputs;
  int64_t other_bytes = 0;  // What the transport holds beside the message.
  // Receives the claim on the answer, which the transport keeps until it is delivered. May be null.
  MemoryClaim* answer_memory = nullptr;
};

// The result points into the message and the raw inputs. It is not yet checked against a model.
absl::StatusOr<InferRequest> DecodeRequest(const inference::ModelInferRequest& message,
                                           const Call& call);
// Only the inputs' names, types and shapes, and the bytes that the message holds.
absl::StatusOr<InferRequest> DecodeOutline(const inference::ModelInferRequest& message);

// Fills in the version, the timing parameters and the outputs, always in raw form.
void EncodeResponse(InferResponse response, inference::ModelInferResponse& message);

}  // namespace inferry::kserve

#endif  // INFERRY_SERVER_KSERVE_INFER_CODEC_H_
