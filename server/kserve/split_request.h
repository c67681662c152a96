#ifndef INFERRY_SERVER_KSERVE_SPLIT_REQUEST_H_
#define INFERRY_SERVER_KSERVE_SPLIT_REQUEST_H_

#include <optional>
#include <string>
#include <vector>

#include "engine/tensor/byte_spans.h"

namespace inferry {

// An encoded ModelInferRequest, taken apart so that parsing it copies no tensor.
struct SplitRequest {
  std::string other_fields;           // A valid message if the whole was one.
  std::vector<ByteSpans> raw_inputs;  // They point where the message does.
};

// Gives nothing for a message that is better left to protobuf: one that is damaged or odd, or has
// much beside its raw contents.
std::optional<SplitRequest> SplitOffRawInputs(const ByteSpans& message);

}  // namespace inferry

#endif  // INFERRY_SERVER_KSERVE_SPLIT_REQUEST_H_
