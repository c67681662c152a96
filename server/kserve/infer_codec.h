#ifndef INFERRY_SERVER_KSERVE_INFER_CODEC_H_
#define INFERRY_SERVER_KSERVE_INFER_CODEC_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/tensor/signature.h"
#include "engine/tensor/tensor.h"
#include "protos/inference.pb.h"
#include "scheduler/api/request.h"
#include "server/repository/served_model.h"

namespace inferry {

struct WantedOutput {
  const ServedPort* port;
  uint64_t classes = 0;  // Above 0 asks for so many of the highest scores.
};

// What a request asks for, beside its inputs.
struct RequestOptions {
  std::vector<WantedOutput> outputs;
  uint64_t priority = 0;
  std::optional<Duration> timeout;
};

struct DecodedRequest {
  BatchShape shape;
  std::vector<ByteSpans> inputs;  // In the signature's order.
  // Holds the inputs whose typed contents were wider than their type.
  std::vector<Tensor> narrowed;
  RequestOptions options;
};

// `extra_output`, unless it is null, is one that the caller adds. It then stands in for the model's
// outputs in a request that names none.
absl::StatusOr<RequestOptions> DecodeOptions(const inference::ModelInferRequest& request,
                                             const ServedModel& model, const char* extra_output);

// Checks a request against a model. `raw_inputs` stand in for its raw contents, unless there are
// none. The result points into all three.
absl::StatusOr<DecodedRequest> DecodeRequest(const inference::ModelInferRequest& request,
                                             absl::Span<const ByteSpans> raw_inputs,
                                             const ServedModel& model);

// Fills in the outputs, always in raw form, and the timing parameters.
absl::Status EncodeResponse(const Response& response, const ServedModel& model,
                            absl::Span<const WantedOutput> outputs,
                            inference::ModelInferResponse& message);

}  // namespace inferry

#endif  // INFERRY_SERVER_KSERVE_INFER_CODEC_H_
