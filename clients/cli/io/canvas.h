#ifndef INFERRY_CLIENTS_CLI_IO_CANVAS_H_
#define INFERRY_CLIENTS_CLI_IO_CANVAS_H_

#include <freetype/freetype.h>

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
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
  // Fails if the font is not installed.
  static absl::StatusOr<Canvas> Create(Image& image);

  void DrawOutline(absl::Span<const Pixel> corners, Colour colour);
  // Draws text on a filled box just above `corner`, moved to stay in the image and off other
  // captions. `text` must be UTF-8. A character that the font lacks is drawn as a box.
  void DrawCaption(absl::string_view text, Pixel corner, Colour colour);

 private:
  explicit Canvas(Image& image);

  void Fill(Pixel corner, Size size, Colour colour, int opacity = 255);

  Image& image_;
  const int dot_;
  std::shared_ptr<FT_LibraryRec_> library_;
  FT_Face face_ = nullptr;  // The library owns it.
  std::vector<Box> plates_;
};

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_IO_CANVAS_H_
