#include <cstring>
#include <utility>

#include "engine/core/status_macros.h"
#include "server/image/photo_file.h"
#include "server/image/resampler.h"
#include "server/image/spng_context.h"

namespace inferry {
namespace {

// For text and profiles, which are compressed and could unpack to any size.
constexpr size_t kMostSideData = size_t{64} << 20;
constexpr uint32_t kMostSideChunks = 100000;

class PngFile final : public PhotoFile {
 public:
  explicit PngFile(absl::string_view bytes) : bytes_(bytes) {}

 private:
  absl::Status ReadHeader() override {
    spng_set_chunk_limits(png_.get(), kMostSideData, kMostSideData);
    spng_set_option(png_.get(), SPNG_CHUNK_COUNT_LIMIT, kMostSideChunks);
    RETURN_IF_ERROR(Check(spng_set_png_buffer(png_.get(), bytes_.data(), bytes_.size())));
    RETURN_IF_ERROR(Check(spng_get_ihdr(png_.get(), &header_)));
    stored_size_ = {static_cast<int>(header_.width), static_cast<int>(header_.height)};
    spng_exif exif = {};
    const int error = spng_get_exif(png_.get(), &exif);
    if (error == SPNG_OK) orientation_ = Orientation::FromExif({exif.data, exif.length});
    return Check(error == SPNG_ECHUNKAVAIL ? SPNG_OK : error);
  }

  absl::StatusOr<Image> ReadPixels(const Wanted& wanted) override {
    const auto [width, height] = stored_size_;
    const size_t row_bytes = width * kPixelBytes;
    const bool is_interlaced = header_.interlace_method != 0;
    RETURN_IF_ERROR(Check(spng_decode_image(png_.get(), nullptr, 0, SPNG_FMT_RGBA8,
                                            SPNG_DECODE_TRNS | SPNG_DECODE_PROGRESSIVE)));
    Image whole(is_interlaced ? stored_size_ : Size{});
    for (spng_row_info next = {};
         is_interlaced && spng_get_row_info(png_.get(), &next) == SPNG_OK;) {
      RETURN_IF_ERROR(Check(
          spng_decode_row(png_.get(), whole.at(0, static_cast<int>(next.row_num)), row_bytes)));
    }
    Resampler resampler(stored_size_, wanted.Window(stored_size_), wanted.size);
    for (int y = 0; y < height; ++y) {
      if (is_interlaced) {
        std::memcpy(resampler.NextRow(), whole.at(0, y), row_bytes);
      } else {
        RETURN_IF_ERROR(Check(spng_decode_row(png_.get(), resampler.NextRow(), row_bytes)));
      }
      LayOnWhite(resampler.NextRow(), width);
      resampler.TakeRow();
    }
    // The last checksum follows the last row, and is read only on the way to the end.
    if (const int error = spng_decode_chunks(png_.get()); error == SPNG_ECHUNK_CRC)
      return Check(error);
    return std::move(resampler).Finish();
  }

  absl::Status Check(int error) const {
    if (error == SPNG_OK || error == SPNG_EOI) return absl::OkStatus();
    if (error == SPNG_IO_EOF)
      return InvalidArgument("the PNG is cut short: it ends after ", bytes_.size(), " bytes");
    return InvalidArgument("the PNG is damaged: ", spng_strerror(error));
  }

  const absl::string_view bytes_;
  const SpngContext png_{spng_ctx_new(0)};
  spng_ihdr header_ = {};
};

}  // namespace

std::unique_ptr<PhotoFile> MakePngFile(absl::string_view bytes) {
  return std::make_unique<PngFile>(bytes);
}

}  // namespace inferry
