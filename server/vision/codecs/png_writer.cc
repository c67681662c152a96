#include "server/vision/codecs/png_writer.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "engine/base/status_macros.h"
#include "server/vision/codecs/spng_context.h"

namespace inferry {
namespace {

constexpr int kFastCompression = 1;

absl::Status Check(int error) {
  if (error == SPNG_OK || error == SPNG_EOI) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("cannot write a PNG: ", spng_strerror(error)));
}

absl::Status SetPalette(spng_ctx* png, absl::Span<const Colour> palette) {
  spng_plte colours = {.n_entries = static_cast<uint32_t>(palette.size())};
  spng_trns alphas = {.n_type3_entries = colours.n_entries};
  for (size_t i = 0; i < palette.size(); ++i) {
    colours.entries[i] = {palette[i][0], palette[i][1], palette[i][2]};
    alphas.type3_alpha[i] = palette[i][3];
  }
  RETURN_IF_ERROR(Check(spng_set_plte(png, &colours)));
  return Check(spng_set_trns(png, &alphas));
}

// With no palette, a pixel has three bytes.
absl::StatusOr<std::string> Encode(Size size, absl::Span<const Colour> palette,
                                   const std::function<void(int, uint8_t*)>& fill) {
  std::string bytes;
  const SpngContext png(spng_ctx_new(SPNG_CTX_ENCODER));
  const auto append = [](spng_ctx* /*png*/, void* out, void* data, size_t count) {
    static_cast<std::string*>(out)->append(static_cast<const char*>(data), count);
    return 0;
  };
  RETURN_IF_ERROR(Check(spng_set_png_stream(png.get(), append, &bytes)));
  spng_set_option(png.get(), SPNG_IMG_COMPRESSION_LEVEL, kFastCompression);
  spng_ihdr header = {.width = static_cast<uint32_t>(size.width),
                      .height = static_cast<uint32_t>(size.height),
                      .bit_depth = 8,
                      .color_type = static_cast<uint8_t>(
                          palette.empty() ? SPNG_COLOR_TYPE_TRUECOLOR : SPNG_COLOR_TYPE_INDEXED)};
  RETURN_IF_ERROR(Check(spng_set_ihdr(png.get(), &header)));
  if (!palette.empty()) RETURN_IF_ERROR(SetPalette(png.get(), palette));
  RETURN_IF_ERROR(Check(spng_encode_image(png.get(), nullptr, 0, SPNG_FMT_PNG,
                                          SPNG_ENCODE_PROGRESSIVE | SPNG_ENCODE_FINALIZE)));
  std::vector<uint8_t> row(size_t{header.width} * (palette.empty() ? 3 : 1));
  for (int y = 0; y < size.height; ++y) {
    fill(y, row.data());
    RETURN_IF_ERROR(Check(spng_encode_row(png.get(), row.data(), row.size())));
  }
  return bytes;
}

}  // namespace

Colour ColourOfClass(int64_t number) {
  constexpr double kGoldenTurn = 0.381966;
  const double hue = 6 * std::fmod(static_cast<double>(number) * kGoldenTurn + 0.2, 1);
  const auto level = [&](int phase) {
    const double sector = std::fmod(phase + hue, 6);
    return static_cast<uint8_t>(240 - 200 * std::clamp(std::min(sector, 4 - sector), 0.0, 1.0));
  };
  return {level(5), level(3), level(1), 255};
}

absl::StatusOr<std::string> EncodePng(const Image& image) {
  return Encode(image.size(), {}, [&](int y, uint8_t* row) {
    for (int x = 0; x < image.size().width; ++x) row = std::copy_n(image.at(x, y), 3, row);
  });
}

absl::StatusOr<std::string> EncodePalettePng(Size size, absl::Span<const Colour> palette,
                                             const std::function<void(int y, uint8_t* row)>& fill) {
  return Encode(size, palette, fill);
}

}  // namespace inferry
