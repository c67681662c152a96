#ifndef INFERRY_SERVER_FRONTENDS_HTTP_JSON_READER_H_
#define INFERRY_SERVER_FRONTENDS_HTTP_JSON_READER_H_

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/tensor/tensor.h"
#include "protos/inference.pb.h"

namespace inferry {

inline constexpr int kMaxJsonDepth = 32;

// The body of an HTTP inference request.
struct InferBody {
  bool WantsBinary(const std::string& output) const;

  inference::ModelInferRequest request;       // Without tensor contents.
  std::vector<absl::string_view> raw_inputs;  // Point into the body or into parsed_inputs.
  std::vector<Tensor> parsed_inputs;
  bool binary_by_default = false;
};

// The first `json_size` bytes are JSON, and binary tensors follow. Tensors parsed from JSON may
// total `limit` bytes.
absl::Status ReadInferBody(std::string& body, size_t json_size, size_t limit, InferBody& result);

// The body of a repository call, which may be empty.
struct RepositoryBody {
  bool ready = false;
  google::protobuf::Map<std::string, inference::InferParameter> parameters;
};

absl::StatusOr<RepositoryBody> ReadRepositoryBody(std::string& body);

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_HTTP_JSON_READER_H_
