#ifndef INFERRY_SERVER_KSERVE_PHOTO_REQUEST_H_
#define INFERRY_SERVER_KSERVE_PHOTO_REQUEST_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "protos/inference.pb.h"
#include "scheduler/api/byte_spans.h"
#include "server/kserve/infer_codec.h"

namespace inferry {

inline constexpr char kAnswerOutput[] = "answer";

// No model has an input of type BYTES, so that stands for a photo.
bool IsPhotoRequest(const inference::ModelInferRequest& request);

enum class PhotoClient {
  kOther,
  kDeepStack,  // On the /v1/vision routes, it may be Frigate.
  kFrigate,    // It has sent the field api_key there, as Frigate always does.
};

struct PhotoRequest {
  // The file in one piece, and not in base64. `storage` holds it if it was not so.
  absl::string_view File(std::string& storage) const;

  ByteSpans photo;
  RequestOptions options;
  bool wants_answer = false;
  PostprocessOptions decoding;
  bool is_for_frigate = false;
};

// As DecodeRequest does for tensors. It does not look into the file.
absl::StatusOr<PhotoRequest> DecodePhotoRequest(const inference::ModelInferRequest& request,
                                                absl::Span<const ByteSpans> raw_inputs,
                                                const ServedModel& model,
                                                PhotoClient client = PhotoClient::kOther);

}  // namespace inferry

#endif  // INFERRY_SERVER_KSERVE_PHOTO_REQUEST_H_
