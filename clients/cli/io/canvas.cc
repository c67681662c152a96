#include "clients/cli/io/canvas.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <string>

namespace inferry {

absl::StatusOr<Canvas> Canvas::Create(Image& image) {
  Canvas canvas(image);
  FT_Library library = nullptr;
  if (FT_Init_FreeType(&library) == 0) canvas.library_.reset(library, FT_Done_FreeType);
  if (library == nullptr || FT_New_Face(library, INFERRY_FONT, 0, &canvas.face_) != 0)
    return absl::NotFoundError("cannot read the font " INFERRY_FONT "; install fonts-dejavu-core");
  FT_Set_Pixel_Sizes(canvas.face_, 0, 4 + 8 * canvas.dot_);
  return canvas;
}

Canvas::Canvas(Image& image)
    : image_(image), dot_(std::max((image.size().width + image.size().height + 400) / 800, 1)) {}

void Canvas::Fill(Pixel corner, Size size, Colour colour, int opacity) {
  const auto [width, height] = image_.size();
  for (int y = std::max(corner.y, 0); y < std::min(corner.y + size.height, height); ++y) {
    for (int x = std::max(corner.x, 0); x < std::min(corner.x + size.width, width); ++x) {
      std::ranges::transform(
          colour, absl::MakeSpan(image_.at(x, y), colour.size()), image_.at(x, y),
          [&](int over, int under) { return under + (over - under) * opacity / 255; });
    }
  }
}

void Canvas::DrawOutline(absl::Span<const Pixel> corners, Colour colour) {
  const int pen = dot_ + 1;
  for (size_t i = 0; i < corners.size(); ++i) {
    const Pixel from = corners[i];
    const Pixel to = corners[(i + 1) % corners.size()];
    const int steps = std::max({std::abs(to.x - from.x), std::abs(to.y - from.y), 1});
    for (int step = 0; step <= steps; ++step) {
      Fill({from.x + (to.x - from.x) * step / steps - pen / 2,
            from.y + (to.y - from.y) * step / steps - pen / 2},
           {pen, pen}, colour);
    }
  }
}

void Canvas::DrawCaption(absl::string_view text, Pixel corner, Colour colour) {
  constexpr size_t kLongest = 200;
  const std::u32string letters = std::filesystem::path(std::u8string(text.begin(), text.end()))
                                     .u32string()
                                     .substr(0, kLongest);
  // FreeType's distances are in 64ths of a pixel.
  const auto pixels = [](FT_Pos distance) { return static_cast<int>(distance / 64); };
  const FT_GlyphSlotRec& glyph = *face_->glyph;
  const int margin = 2 * dot_;
  Size size = {2 * margin, pixels(face_->size->metrics.height) + 1};
  for (const char32_t letter : letters) {
    if (FT_Load_Char(face_, letter, FT_LOAD_DEFAULT) == 0) size.width += pixels(glyph.advance.x);
  }
  corner = {std::max(std::min(corner.x, image_.size().width - size.width), 0),
            std::max(corner.y - size.height, 0)};
  while (std::ranges::any_of(plates_, [&](const Box& plate) {
    return corner.x < plate.right && plate.left < corner.x + size.width &&
           corner.y < plate.bottom && plate.top < corner.y + size.height;
  }))
    corner.y += size.height;
  if (corner.y >= image_.size().height) return;
  plates_.push_back({static_cast<double>(corner.x), static_cast<double>(corner.y),
                     static_cast<double>(corner.x + size.width),
                     static_cast<double>(corner.y + size.height)});
  Fill(corner, size, colour);

  const bool is_dark = 3 * colour[0] + 6 * colour[1] + colour[2] < 1200;
  const Colour ink = is_dark ? Colour{255, 255, 255} : Colour{};
  Pixel pen = {corner.x + margin, corner.y + pixels(face_->size->metrics.ascender)};
  for (const char32_t letter : letters) {
    if (FT_Load_Char(face_, letter, FT_LOAD_RENDER) != 0) continue;
    for (int y = 0; y < static_cast<int>(glyph.bitmap.rows); ++y) {
      for (int x = 0; x < static_cast<int>(glyph.bitmap.width); ++x)
        Fill({pen.x + glyph.bitmap_left + x, pen.y - glyph.bitmap_top + y}, {1, 1}, ink,
             glyph.bitmap.buffer[y * glyph.bitmap.pitch + x]);
    }
    pen.x += pixels(glyph.advance.x);
  }
}

}  // namespace inferry
