#ifndef INFERRY_CLIENTS_CLI_IO_CANVAS_H_
#define INFERRY_CLIENTS_CLI_IO_CANVAS_H_

#include <vector>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "server/vision/codecs/image.h"
#include "server/vision/codecs/png_writer.h"

namespace inferry {

struct Pixel {
  int x = 0;
  int y = 0;
};

// Draws on an image, which must outlive the canvas. Strokes and letters scale with its size.
class Canvas {
 public:
  explicit Canvas(Image& image);

  void DrawOutline(absl::Span<const Pixel> corners, Colour colour);
  // Draws text on a filled box just above `corner`, moved to stay in the image and off other
  // captions. Letters are capitals, and a character beyond ASCII is drawn as a box.
  void DrawCaption(absl::string_view text, Pixel corner, Colour colour);

 private:
  void Fill(Pixel corner, Size size, Colour colour);

  Image& image_;
  const int dot_;
  std::vector<Box> plates_;
};

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_IO_CANVAS_H_
