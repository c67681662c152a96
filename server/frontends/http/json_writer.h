#ifndef INFERRY_SERVER_FRONTENDS_HTTP_JSON_WRITER_H_
#define INFERRY_SERVER_FRONTENDS_HTTP_JSON_WRITER_H_

#include <functional>
#include <string>

#include "absl/strings/string_view.h"
#include "engine/tensor/tensor.h"
#include "google/protobuf/message.h"
#include "protos/inference.pb.h"
#include "server/frontends/http/message.h"

namespace inferry {

std::string JsonString(absl::string_view text);

// The shortest text of each number that reads back the same, between brackets.
std::string JsonArray(const Tensor& tensor);

// As Triton's clients read it, and not as protobuf writes it: every number is a number, and zeros
// are not left out.
std::string ToJson(const google::protobuf::Message& message);

// An upper bound on the text of the outputs that are not binary.
size_t MostJsonBytes(const inference::ModelInferResponse& response,
                     const std::function<bool(const std::string& output)>& is_binary);

// Outputs for which `is_binary` holds follow the JSON as raw bytes. Takes them from `response`.
HttpResponse WriteInferResponse(inference::ModelInferResponse& response,
                                const std::function<bool(const std::string& output)>& is_binary);

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_HTTP_JSON_WRITER_H_
