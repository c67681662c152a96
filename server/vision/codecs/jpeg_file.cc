#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <utility>

#include "absl/strings/match.h"
#include "engine/base/status_macros.h"
#include "jpeglib.h"
#include "server/vision/codecs/image_file.h"
#include "server/vision/codecs/resampler.h"
// Must follow jpeglib.h.
#include "jerror.h"

namespace inferry {
namespace {

// Each scan is a pass over the whole image, yet can be only a few bytes. Encoders write about ten.
constexpr int kMostScans = 100;
constexpr int kExifMarker = JPEG_APP0 + 1;
constexpr int kLargestReduction = 8;

// Converts CMYK to RGB. CMYK is stored inverted, as Adobe writes it and viewers expect.
void CmykToRgb(uint8_t* row, size_t width) {
  for (; width > 0; --width, row += kPixelBytes) {
    for (int channel = 0; channel < 3; ++channel)
      row[channel] = (row[channel] * row[3] + 127) / 255;
  }
}

class JpegFile final : public ImageFile {
 public:
  explicit JpegFile(absl::string_view bytes) : bytes_(bytes) {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = [](j_common_ptr jpeg) { Of(jpeg).Abandon(); };
    errors_.emit_message = [](j_common_ptr jpeg, int /*level*/) { Of(jpeg).OnMessage(); };
    progress_.progress_monitor = [](j_common_ptr jpeg) {
      if (Of(jpeg).jpeg_.input_scan_number > kMostScans) Of(jpeg).Abandon();
    };
  }
  JpegFile(const JpegFile&) = delete;
  JpegFile& operator=(const JpegFile&) = delete;
  ~JpegFile() override { jpeg_destroy_decompress(&jpeg_); }

  // A file of several scans keeps all its coefficients, at any scale.
  int64_t WorkingBytes() const override {
    int64_t blocks = 0;
    for (int i = 0; has_several_scans_ && i < jpeg_.num_components; ++i)
      blocks += int64_t{jpeg_.comp_info[i].width_in_blocks} * jpeg_.comp_info[i].height_in_blocks;
    return blocks * int64_t{sizeof(JBLOCK)};
  }

 private:
  static JpegFile& Of(j_common_ptr jpeg) { return *static_cast<JpegFile*>(jpeg->client_data); }

  absl::Status ReadHeader() override {
    const absl::Status status = Try([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes_.data()), bytes_.size());
      // libjpeg's own list of saved markers takes quadratic time.
      jpeg_set_marker_processor(&jpeg_, kExifMarker, [](j_decompress_ptr jpeg) -> boolean {
        Of(reinterpret_cast<j_common_ptr>(jpeg)).TakeExifSegment();
        return TRUE;
      });
      jpeg_read_header(&jpeg_, TRUE);
      has_several_scans_ = jpeg_has_multiple_scans(&jpeg_) != 0;
      may_lack_end_ = !has_several_scans_ && jpeg_.arith_code == 0;
    });
    stored_size_ = {static_cast<int>(jpeg_.image_width), static_cast<int>(jpeg_.image_height)};
    // libjpeg's size limit is a little under ours, and the error should name the size.
    if (errors_.msg_code == JERR_IMAGE_TOO_BIG)
      return absl::ResourceExhaustedError(
          absl::StrCat("the photo has ", stored_size_.width, " x ", stored_size_.height,
                       " pixels, and a JPEG's side may have ", JPEG_MAX_DIMENSION,
                       " if max_photo_megapixels allows it"));
    RETURN_IF_ERROR(status);
    orientation_ = Orientation::FromExif(absl::ClippedSubstr(exif_, 6));
    return absl::OkStatus();
  }

  // The source points at the segment's length field, and holds the whole rest of the file.
  void TakeExifSegment() {
    jpeg_source_mgr& source = *jpeg_.src;
    const uint8_t* start = source.next_input_byte;
    const size_t length =
        source.bytes_in_buffer < 2 ? SIZE_MAX : std::max(start[0] << 8 | start[1], 2);
    if (length > source.bytes_in_buffer) {
      has_run_out_ = true;
      Abandon();
    }
    const absl::string_view data(reinterpret_cast<const char*>(start) + 2, length - 2);
    if (exif_.empty() && absl::StartsWith(data, "Exif")) exif_ = data;
    source.next_input_byte += length;
    source.bytes_in_buffer -= length;
  }

  absl::StatusOr<Image> ReadPixels(const Wanted& wanted) override {
    // Powers of two only: libjpeg's other scales lack SIMD code, and are slower than the next up.
    int reduction = kLargestReduction;
    for (; reduction > 1; reduction /= 2) {
      const Box window = wanted.Window(stored_size_, reduction);
      if (window.width() >= wanted.size.width && window.height() >= wanted.size.height) break;
    }
    const bool has_inks = jpeg_.jpeg_color_space == JCS_CMYK || jpeg_.jpeg_color_space == JCS_YCCK;
    jpeg_.out_color_space = has_inks ? JCS_CMYK : JCS_EXT_RGBX;
    jpeg_.scale_denom = reduction;
    RETURN_IF_ERROR(Try([&] { jpeg_start_decompress(&jpeg_); }));
    Resampler resampler(
        {static_cast<int>(jpeg_.output_width), static_cast<int>(jpeg_.output_height)},
        wanted.Window(stored_size_, reduction), wanted.size);
    RETURN_IF_ERROR(Try([&] {
      while (jpeg_.output_scanline < jpeg_.output_height) {
        uint8_t* row = resampler.NextRow();
        jpeg_read_scanlines(&jpeg_, &row, 1);
        if (has_inks) CmykToRgb(row, jpeg_.output_width);
        resampler.TakeRow();
      }
    }));
    return std::move(resampler).Finish();
  }

  // libjpeg reports errors by longjmp, so `calls` may hold nothing that has a destructor.
  template <typename Calls>
  absl::Status Try(Calls calls) {
    if (setjmp(way_out_) != 0) return Failure();
    calls();
    return absl::OkStatus();
  }

  [[noreturn]] void Abandon() { std::longjmp(way_out_, 1); }

  // libjpeg would continue after these warnings, and fill what it cannot read with grey. Stray
  // bytes and a missing end marker, which cameras leave, lose no pixels and are allowed.
  void OnMessage() {
    switch (errors_.msg_code) {
      case JWRN_JPEG_EOF:
        has_run_out_ = true;
        if (!may_lack_end_) Abandon();
        break;
      case JWRN_HIT_MARKER:
      case JWRN_HUFF_BAD_CODE:
      case JWRN_MUST_RESYNC:
      case JWRN_BOGUS_PROGRESSION:
      case JWRN_ARITH_BAD_CODE:
        Abandon();
      default:
        break;
    }
  }

  absl::Status Failure() {
    if (has_run_out_)
      return InvalidArgument("the JPEG is cut short: it ends after ", bytes_.size(), " bytes");
    if (jpeg_.input_scan_number > kMostScans)
      return InvalidArgument("the JPEG has more than ", kMostScans, " scans");
    if (errors_.msg_code == JERR_OUT_OF_MEMORY)
      return absl::ResourceExhaustedError("there is not enough memory to decode the JPEG");
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), message.data());
    return InvalidArgument("the JPEG is damaged, or of a rare kind: ", message.data());
  }

  const absl::string_view bytes_;
  absl::string_view exif_;
  jpeg_decompress_struct jpeg_ = {};
  jpeg_error_mgr errors_ = {};
  jpeg_progress_mgr progress_ = {};
  std::jmp_buf way_out_ = {};
  bool may_lack_end_ = false;  // Truncation shows by itself only in a single Huffman scan.
  bool has_several_scans_ = false;
  bool has_run_out_ = false;
};

}  // namespace

std::unique_ptr<ImageFile> MakeJpegFile(absl::string_view bytes) {
  return std::make_unique<JpegFile>(bytes);
}

}  // namespace inferry
