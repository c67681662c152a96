#include "server/vision/codecs/image_file.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"

namespace inferry {
namespace {

struct Format {
  absl::string_view start;
  std::unique_ptr<ImageFile> (*make)(absl::string_view);
};

constexpr Format kFormats[] = {
    {"\xff\xd8", MakeJpegFile}, {"\x89PNG", MakePngFile}, {"BM", MakeBmpFile}};

struct ForeignFormat {
  size_t offset;
  absl::string_view mark;
  const char* name;
};

constexpr ForeignFormat kForeignFormats[] = {
    {0, "GIF8", "a GIF"},        {8, "WEBP", "a WebP"},
    {4, "ftyphei", "a HEIC"},    {4, "ftypmif1", "a HEIF"},
    {4, "ftypavi", "an AVIF"},   {4, "ftyp", "a video"},
    {0, "II*", "a TIFF or raw"}, {0, {"MM\0*", 4}, "a TIFF or raw"},
    {0, "%PDF", "a PDF"},        {0, "\x93NUMPY", "a NumPy"},
    {0, "<", "an HTML or SVG"},
};

const Format* FormatOf(absl::string_view bytes) {
  for (const Format& format : kFormats) {
    if (absl::StartsWith(bytes, format.start)) return &format;
  }
  return nullptr;
}

absl::Status Foreign(absl::string_view bytes) {
  if (bytes.empty()) return InvalidArgument("the photo is empty");
  for (const auto& [offset, mark, name] : kForeignFormats) {
    if (absl::StartsWith(absl::ClippedSubstr(bytes, offset), mark))
      return InvalidArgument("the photo is ", name, " file; send a JPEG, PNG or BMP");
  }
  const bool is_cut = std::ranges::any_of(
      kFormats, [&](const Format& format) { return absl::StartsWith(format.start, bytes); });
  if (is_cut) return InvalidArgument("the photo is cut short");
  return InvalidArgument(
      "the photo is not a JPEG, PNG or BMP file, nor one in base64: it starts with ",
      Quoted(bytes.substr(0, 12)));
}

// White text or a white logo on a transparent background would vanish on white.
void DrawAlphaInBlack(Image& image) {
  uint8_t* pixel = image.at(0, 0);
  for (int64_t i = 0; i < image.size().pixels(); ++i, pixel += kPixelBytes)
    std::fill_n(pixel, 3, 255 - pixel[3]);
}

}  // namespace

bool ImageFile::Recognizes(absl::string_view bytes) { return FormatOf(bytes) != nullptr; }

absl::StatusOr<std::unique_ptr<ImageFile>> ImageFile::Open(absl::string_view bytes,
                                                           double max_megapixels) {
  const Format* format = FormatOf(bytes);
  if (format == nullptr) return Foreign(bytes);
  std::unique_ptr<ImageFile> file = format->make(bytes);
  RETURN_IF_ERROR(file->ReadHeader());
  const Size size = file->size();
  const std::string has = absl::StrCat("the photo has ", size.width, " x ", size.height, " pixels");
  if (size.width < 1 || size.height < 1) return InvalidArgument(has, ", so it is damaged");
  if (static_cast<double>(size.pixels()) > max_megapixels * 1e6)
    return absl::ResourceExhaustedError(
        absl::StrCat(has, ", and max_photo_megapixels is ", max_megapixels));
  if (std::max(size.width, size.height) > kLongestSide)
    return absl::ResourceExhaustedError(absl::StrCat(has, ", and a side may have ", kLongestSide));
  return file;
}

absl::StatusOr<Image> ImageFile::Read(Size target, double kept_x, double kept_y) {
  if (orientation_.swaps_axes) std::swap(kept_x, kept_y);
  ASSIGN_OR_RETURN(Image stored, ReadPixels({orientation_.Turned(target), kept_x, kept_y}));
  if (has_clear_ && !has_dark_) DrawAlphaInBlack(stored);
  return orientation_.Show(std::move(stored));
}

Box ImageFile::Wanted::Window(Size stored, int reduction) const {
  const double centre_x = stored.width / 2.0 / reduction;
  const double centre_y = stored.height / 2.0 / reduction;
  return {centre_x * (1 - kept_x), centre_y * (1 - kept_y), centre_x * (1 + kept_x),
          centre_y * (1 + kept_y)};
}

void ImageFile::BlendOnWhite(uint8_t* row, int width) {
  constexpr int kNearlyWhite = 224;
  constexpr int kFaintest = 32;  // Below this alpha, editors leave arbitrary colours.
  for (int x = 0; x < width; ++x, row += kPixelBytes) {
    const int alpha = row[3];
    has_dark_ =
        has_dark_ || (alpha >= kFaintest && std::min({row[0], row[1], row[2]}) < kNearlyWhite);
    if (alpha == 255) continue;
    has_clear_ |= alpha < kFaintest;
    for (int channel = 0; channel < 3; ++channel)
      row[channel] = 255 - ((255 - row[channel]) * alpha + 127) / 255;
  }
}

}  // namespace inferry
