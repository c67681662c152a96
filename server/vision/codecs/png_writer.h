#ifndef INFERRY_SERVER_VISION_CODECS_PNG_WRITER_H_
#define INFERRY_SERVER_VISION_CODECS_PNG_WRITER_H_

#include <array>
#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "server/vision/codecs/image.h"

namespace inferry {

using Colour = std::array<uint8_t, 4>;  // Red, green, blue and alpha.

// Returns an opaque colour. Neighbouring class numbers get very different colours.
Colour ColourOfClass(int64_t number);

absl::StatusOr<std::string> EncodePng(const Image& image);

// `fill` writes the palette indices of each row in turn.
absl::StatusOr<std::string> EncodePalettePng(Size size, absl::Span<const Colour> palette,
                                             const std::function<void(int y, uint8_t* row)>& fill);

}  // namespace inferry

#endif  // INFERRY_SERVER_VISION_CODECS_PNG_WRITER_H_
