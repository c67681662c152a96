#ifndef INFERRY_SERVER_PHOTO_FRIGATE_H_
#define INFERRY_SERVER_PHOTO_FRIGATE_H_

#include <cstddef>
#include <string>
#include <vector>

#include "server/photo/decoder.h"

namespace inferry {

// One more prediction crashes Frigate's detector.
inline constexpr size_t kMostFrigateResults = 20;

// Frigate stops reading at the first label that its map lacks. For a model whose labels are mostly
// those of its default map, this moves the other findings behind.
void OrderForFrigate(std::vector<Finding>& findings, const std::vector<std::string>& labels);

}  // namespace inferry

#endif  // INFERRY_SERVER_PHOTO_FRIGATE_H_
