#ifndef INFERRY_SERVER_VISION_POSTPROCESS_ANSWER_H_
#define INFERRY_SERVER_VISION_POSTPROCESS_ANSWER_H_

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "scheduler/api/clock.h"
#include "server/vision/postprocess/postprocessor.h"

namespace inferry {

// The BYTES output that holds the JSON.
inline constexpr char kAnswerOutput[] = "answer";

// A request parameter by which the /v1/vision routes say whose limits the answer must respect.
inline constexpr char kClientParameter[] = "inferry.client";
inline constexpr char kDeepStackClient[] = "deepstack";  // It may be Frigate.
inline constexpr char kFrigateClient[] = "frigate";

struct AnswerFacts {
  absl::string_view model;
  absl::string_view decoder;
  absl::string_view device;
  Size photo;
  Duration inference;
  Duration whole;
};

// The JSON of docs/photos.md, whose names are DeepStack's and CodeProject.AI's where they have one.
std::string WriteAnswer(const Predictions& predictions, const std::vector<std::string>& labels,
                        const AnswerFacts& facts);

}  // namespace inferry

#endif  // INFERRY_SERVER_VISION_POSTPROCESS_ANSWER_H_
