#include "clients/cli/io/canvas.h"

#include <algorithm>
#include <cstdlib>
#include <string>

#include "absl/strings/ascii.h"

namespace inferry {
namespace {

constexpr Size kGlyph = {5, 7};
constexpr int kMargin = 2;

// Each glyph is its seven rows from the top, and a row's dots are the bits of one base-32 digit.
constexpr absl::string_view kDigits = "0123456789abcdefghijklmnopqrstuv";
constexpr absl::string_view kBox = "vhhhhhv";
constexpr absl::string_view kGlyphs[] = {
    " 0000000", "Aehhvhhh", "Buhhuhhu", "Cehggghe", "Duhhhhhu", "Evgguggv", "Fvgguggg",  "Gehgnhhf",
    "Hhhhvhhh", "Ie44444e", "J72222ic", "Khikokih", "Lggggggv", "Mhrllhhh", "Nhppljjh",  "Oehhhhhe",
    "Puhhuggg", "Qehhhlid", "Ruhhukih", "Sfgge11u", "Tv444444", "Uhhhhhhe", "Vhhhhha4",  "Whhhllrh",
    "Xhha4ahh", "Yhha4444", "Zv1248gv", "0ehjlphe", "14c4444e", "2eh1248v", "3u11e11u",  "426aiv22",
    "5vgu11he", "668guhhe", "7v124888", "8ehhehhe", "9ehhf12c", "%op248j3", ".00000cc",  ",0000c48",
    "-000e000", "_000000v", ":0cc0cc0", ";0cc0c48", "/11248gg", "'4480000", "\"aa00000", "(2488842",
    ")8422248", "?eh12404", "!4444404", "+044v440", "=00v0v00", "<1248421", ">g84248g",  "&cik8lid",
    "#aavavaa", "*04lel40", "[e88888e", "]e22222e"};

absl::string_view GlyphOf(char letter) {
  for (const absl::string_view glyph : kGlyphs) {
    if (glyph[0] == absl::ascii_toupper(letter)) return glyph.substr(1);
  }
  return kBox;
}

}  // namespace

Canvas::Canvas(Image& image)
    : image_(image), dot_(std::max((image.size().width + image.size().height + 400) / 800, 1)) {}

void Canvas::Fill(Pixel corner, Size size, Colour colour) {
  const auto [width, height] = image_.size();
  for (int y = std::max(corner.y, 0); y < std::min(corner.y + size.height, height); ++y) {
    for (int x = std::max(corner.x, 0); x < std::min(corner.x + size.width, width); ++x)
      std::ranges::copy(colour, image_.at(x, y));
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
  std::string letters(text.substr(0, kLongest));
  std::erase_if(letters, [](char byte) { return (byte & 0xc0) == 0x80; });
  const int advance = (kGlyph.width + 1) * dot_;
  const Size size = {static_cast<int>(letters.size()) * advance + (2 * kMargin - 1) * dot_,
                     (kGlyph.height + 2 * kMargin) * dot_};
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
  Pixel pen = {corner.x + kMargin * dot_, corner.y + kMargin * dot_};
  for (const char letter : letters) {
    for (int y = 0; y < kGlyph.height; ++y) {
      const size_t dots = kDigits.find(GlyphOf(letter)[y]);
      for (int x = 0; x < kGlyph.width; ++x) {
        if ((dots >> (kGlyph.width - 1 - x) & 1) != 0)
          Fill({pen.x + x * dot_, pen.y + y * dot_}, {dot_, dot_}, ink);
      }
    }
    pen.x += advance;
  }
}

}  // namespace inferry
