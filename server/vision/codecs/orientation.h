#ifndef INFERRY_SERVER_VISION_CODECS_ORIENTATION_H_
#define INFERRY_SERVER_VISION_CODECS_ORIENTATION_H_

#include "absl/strings/string_view.h"
#include "server/vision/codecs/image.h"

namespace inferry {

// An EXIF orientation: to display the stored pixels, mirror them and then swap the axes.
struct Orientation {
  // `exif` starts with its TIFF header. As in viewers, invalid data means no change.
  static Orientation FromExif(absl::string_view exif);

  // Converts a stored size to a displayed one, or back.
  Size Turned(Size size) const { return swaps_axes ? Size{size.height, size.width} : size; }
  Image Show(Image stored) const;

  bool mirrors_x = false;
  bool mirrors_y = false;
  bool swaps_axes = false;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_VISION_CODECS_ORIENTATION_H_
