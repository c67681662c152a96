#ifndef INFERRY_SERVER_VISION_CODECS_ORIENTATION_H_
#define INFERRY_SERVER_VISION_CODECS_ORIENTATION_H_

#include "absl/strings/string_view.h"
#include "server/vision/codecs/image.h"

namespace inferry {

// How a viewer gets from a file's pixels to what it shows: it mirrors them, and then swaps the
// axes.
struct Orientation {
  // `exif` starts with its TIFF header. As in viewers, data that makes no sense changes nothing.
  static Orientation FromExif(absl::string_view exif);

  // Either way between stored and shown.
  Size Turned(Size size) const { return swaps_axes ? Size{size.height, size.width} : size; }
  Image Show(Image stored) const;

  bool mirrors_x = false;
  bool mirrors_y = false;
  bool swaps_axes = false;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_VISION_CODECS_ORIENTATION_H_
