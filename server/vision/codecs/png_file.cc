#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "engine/base/status_macros.h"
#include "server/vision/codecs/image_file.h"
#include "server/vision/codecs/resampler.h"
#include "server/vision/codecs/spng_context.h"

namespace inferry {
namespace {

// Passes on only the chunks needed for pixels. libspng would also inflate text and profiles, which
// can take minutes, and would refuse an image for errors in them.
class PixelChunks {
 public:
  explicit PixelChunks(absl::string_view file) : rest_(file) {}

  bool Read(char* out, size_t count) {
    while (count > 0) {
      if (left_in_chunk_ == 0) SkipSideChunks();
      const size_t taken = rest_.copy(out, std::min<uint64_t>(count, left_in_chunk_));
      if (taken == 0) return false;
      rest_.remove_prefix(taken);
      left_in_chunk_ -= taken;
      out += taken;
      count -= taken;
    }
    return true;
  }

  absl::string_view exif() const { return exif_; }

 private:
  static constexpr size_t kChunkHeader = 8;
  static constexpr size_t kChecksum = 4;

  void SkipSideChunks() {
    while (rest_.size() >= kChunkHeader) {
      uint32_t length = 0;
      for (const char byte : rest_.substr(0, 4)) length = length << 8 | static_cast<uint8_t>(byte);
      const uint64_t whole = uint64_t{length} + kChunkHeader + kChecksum;
      const absl::string_view type = rest_.substr(4, 4);
      if (!absl::ascii_islower(type[0]) || type == "tRNS") {
        left_in_chunk_ = whole;
        return;
      }
      if (type == "eXIf" && exif_.empty()) exif_ = rest_.substr(kChunkHeader, length);
      rest_.remove_prefix(std::min<uint64_t>(whole, rest_.size()));
    }
  }

  absl::string_view rest_;
  uint64_t left_in_chunk_ = 8;  // The signature goes first.
  absl::string_view exif_;
};

class PngFile final : public ImageFile {
 public:
  explicit PngFile(absl::string_view bytes) : bytes_(bytes), chunks_(bytes) {}

  int64_t WorkingBytes() const override {
    return header_.interlace_method == 0 ? 0 : stored_size_.pixels() * int64_t{kPixelBytes};
  }

 private:
  absl::Status ReadHeader() override {
    const auto read = [](spng_ctx* /*png*/, void* chunks, void* out, size_t count) -> int {
      return static_cast<PixelChunks*>(chunks)->Read(static_cast<char*>(out), count) ? SPNG_OK
                                                                                     : SPNG_IO_EOF;
    };
    RETURN_IF_ERROR(Check(spng_set_png_stream(png_.get(), read, &chunks_)));
    RETURN_IF_ERROR(Check(spng_get_ihdr(png_.get(), &header_)));
    stored_size_ = {static_cast<int>(header_.width), static_cast<int>(header_.height)};
    // This reads up to the pixel data. Viewers ignore an orientation that comes later.
    spng_trns unused = {};
    const int error = spng_get_trns(png_.get(), &unused);
    orientation_ = Orientation::FromExif(chunks_.exif());
    return Check(error == SPNG_ECHUNKAVAIL ? SPNG_OK : error);
  }

  absl::StatusOr<Image> ReadPixels(const Wanted& wanted) override {
    const auto [width, height] = stored_size_;
    const size_t row_bytes = width * kPixelBytes;
    const bool is_interlaced = header_.interlace_method != 0;
    RETURN_IF_ERROR(Check(spng_decode_image(png_.get(), nullptr, 0, SPNG_FMT_RGBA8,
                                            SPNG_DECODE_TRNS | SPNG_DECODE_PROGRESSIVE)));
    // Not zeroed, so that a header alone costs no memory.
    const auto whole =
        std::make_unique_for_overwrite<uint8_t[]>(is_interlaced ? row_bytes * height : 0);
    for (spng_row_info next = {};
         is_interlaced && spng_get_row_info(png_.get(), &next) == SPNG_OK;) {
      RETURN_IF_ERROR(
          Check(spng_decode_row(png_.get(), &whole[next.row_num * row_bytes], row_bytes)));
    }
    Resampler resampler(stored_size_, wanted.Window(stored_size_), wanted.size);
    for (int y = 0; y < height; ++y) {
      if (is_interlaced) {
        std::memcpy(resampler.NextRow(), &whole[y * row_bytes], row_bytes);
      } else {
        RETURN_IF_ERROR(Check(spng_decode_row(png_.get(), resampler.NextRow(), row_bytes)));
      }
      BlendOnWhite(resampler.NextRow(), width);
      resampler.TakeRow();
    }
    // The last checksum follows the last row, so it is checked only by reading to the end.
    if (const int error = spng_decode_chunks(png_.get()); error == SPNG_ECHUNK_CRC)
      return Check(error);
    return std::move(resampler).Finish();
  }

  absl::Status Check(int error) const {
    if (error == SPNG_OK || error == SPNG_EOI) return absl::OkStatus();
    if (error == SPNG_IO_EOF)
      return InvalidArgument("the PNG is cut short: it ends after ", bytes_.size(), " bytes");
    if (error == SPNG_EOVERFLOW)
      return absl::ResourceExhaustedError(
          "the PNG has far more pixels than max_photo_megapixels can allow");
    return InvalidArgument("the PNG is damaged: ", spng_strerror(error));
  }

  const absl::string_view bytes_;
  PixelChunks chunks_;
  const SpngContext png_{spng_ctx_new(0)};
  spng_ihdr header_ = {};
};

}  // namespace

std::unique_ptr<ImageFile> MakePngFile(absl::string_view bytes) {
  return std::make_unique<PngFile>(bytes);
}

}  // namespace inferry
