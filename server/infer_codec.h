#ifndef INFERRY_SERVER_INFER_CODEC_H_
#define INFERRY_SERVER_INFER_CODEC_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/core/signature.h"
#include "engine/core/tensor.h"
#include "protos/inference.pb.h"
#include "scheduler/request.h"

namespace inferry {

struct DecodedRequest {
  BatchShape shape;
  std::vector<absl::Span<const std::byte>> inputs;  // Into the message, in the signature's order.
  std::vector<Tensor>
      narrowed;                 // Holds the inputs whose typed contents were wider than their type.
  std::vector<size_t> outputs;  // Which to return, in the order asked for.
  uint64_t priority = 0;
  std::optional<Duration> timeout;
};

// Checks a request against a model that takes up to `max_batch_size` items in one.
absl::StatusOr<DecodedRequest> DecodeRequest(const inference::ModelInferRequest& request,
                                             const Signature& signature, int64_t max_batch_size);

// Fills in the chosen outputs, always in raw form, and the timing parameters.
void EncodeResponse(const Response& response, const Signature& signature,
                    absl::Span<const size_t> outputs, inference::ModelInferResponse& message);

}  // namespace inferry

#endif  // INFERRY_SERVER_INFER_CODEC_H_
