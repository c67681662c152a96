#ifndef INFERRY_SERVER_VISION_POSTPROCESS_FRIGATE_H_
#define INFERRY_SERVER_VISION_POSTPROCESS_FRIGATE_H_

#include <cstddef>
#include <string>
#include <vector>

#include "server/vision/postprocess/postprocessor.h"

namespace inferry {

// One more prediction crashes Frigate's detector.
inline constexpr size_t kMostFrigateResults = 20;

// Frigate stops reading at the first label that its map lacks. For a model whose labels are mostly
// those of its default map, this moves the other predictions behind.
void OrderForFrigate(std::vector<Prediction>& predictions, const std::vector<std::string>& labels);

}  // namespace inferry

#endif  // INFERRY_SERVER_VISION_POSTPROCESS_FRIGATE_H_
