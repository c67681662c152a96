#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "engine/base/status_macros.h"
#include "server/vision/codecs/image_file.h"
#include "server/vision/codecs/resampler.h"

namespace inferry {
namespace {

constexpr uint64_t kFileHeader = 14;
constexpr uint32_t kOldHeader = 12;
constexpr uint32_t kUsualHeader = 40;
constexpr uint32_t kHeaderWithAlpha = 56;
constexpr uint32_t kLongestHeader = 124;

enum Compression : uint32_t { kPlain, kRuns8, kRuns4, kFields, kFieldsWithAlpha = 6 };

class BmpFile final : public ImageFile {
 public:
  explicit BmpFile(absl::string_view bytes) : bytes_(bytes) {}

 private:
  // Little-endian. Bytes past the end are zeros.
  uint32_t Number(uint64_t at, size_t size) const {
    uint32_t value = 0;
    if (at + size <= bytes_.size()) std::memcpy(&value, &bytes_[at], size);
    return value;
  }

  absl::Status CutShort() const {
    return InvalidArgument("the BMP is cut short: it ends after ", bytes_.size(), " bytes");
  }

  absl::Status ReadHeader() override {
    if (bytes_.size() < kFileHeader + kOldHeader) return CutShort();
    const uint32_t header = Number(kFileHeader, 4);
    const bool is_old = header == kOldHeader;
    if (!is_old && (header < kUsualHeader || header > kLongestHeader))
      return InvalidArgument("the BMP is damaged, or no BMP: its header has ", header, " bytes");
    start_ = Number(10, 4);
    if (bytes_.size() < std::max(kFileHeader + header, start_)) return CutShort();
    const int64_t height = static_cast<int32_t>(is_old ? Number(20, 2) : Number(22, 4));
    is_top_down_ = height < 0;
    stored_size_ = {static_cast<int32_t>(Number(18, is_old ? 2 : 4)),
                    static_cast<int>(std::min<int64_t>(std::abs(height), INT32_MAX))};
    bits_ = Number(is_old ? 24 : 28, 2);
    compression_ = is_old ? kPlain : Number(30, 4);
    const bool has_fields = compression_ == kFields || compression_ == kFieldsWithAlpha;
    const bool is_known =
        compression_ == kPlain ? bits_ == 24 || (std::has_single_bit(bits_) && bits_ <= 32)
        : has_fields
            ? bits_ == 16 || bits_ == 32
            : (compression_ == kRuns8 && bits_ == 8) || (compression_ == kRuns4 && bits_ == 4);
    if (!is_known || start_ < kFileHeader + header)
      return InvalidArgument("the BMP is damaged, or of a rare kind: it has ", bits_,
                             " bits a pixel and compression ", compression_);
    if (bits_ == 16) masks_ = {0x7c00, 0x3e0, 0x1f, 0};
    const bool has_alpha = header >= kHeaderWithAlpha || compression_ == kFieldsWithAlpha;
    for (uint64_t i = 0; has_fields && i < (has_alpha ? 4 : 3); ++i)
      masks_[i] = Number(kFileHeader + kUsualHeader + 4 * i, 4);
    const uint64_t entry = is_old ? 3 : 4;
    for (uint64_t i = 0, at = kFileHeader + header; i < palette_.size() && at + entry <= start_;
         ++i, at += entry)
      palette_[i] = Number(at, 3);
    return absl::OkStatus();
  }

  absl::StatusOr<Image> ReadPixels(const Wanted& wanted) override {
    const auto [width, height] = stored_size_;
    absl::string_view rows = bytes_.substr(start_);
    size_t pitch = (static_cast<size_t>(width) * bits_ + 31) / 32 * 4;
    std::string unpacked;
    if (compression_ == kRuns8 || compression_ == kRuns4) {
      ASSIGN_OR_RETURN(unpacked, UnpackRuns());
      rows = unpacked;
      pitch = width;
      bits_ = 8;
    }
    // Some writers leave out the last row's padding.
    if (rows.size() < uint64_t{pitch} * (height - 1) + (width * bits_ + 7) / 8) return CutShort();
    const auto row = [&, height = height](int y) {
      return reinterpret_cast<const uint8_t*>(&rows[(is_top_down_ ? y : height - 1 - y) * pitch]);
    };
    // Many files declare an alpha channel and leave it zero, which viewers show as opaque.
    bool has_alpha = false;
    for (int y = 0; masks_[3] != 0 && !has_alpha && y < height; ++y) {
      for (int x = 0; x < width; ++x) has_alpha |= (Pixel(row(y), x) & masks_[3]) != 0;
    }
    Resampler resampler(stored_size_, wanted.Window(stored_size_), wanted.size);
    for (int y = 0; y < height; ++y) {
      Expand(row(y), resampler.NextRow());
      if (has_alpha) BlendOnWhite(resampler.NextRow(), width);
      resampler.TakeRow();
    }
    return std::move(resampler).Finish();
  }

  uint32_t Pixel(const uint8_t* row, size_t x) const {
    const uint8_t* at = row + x * bits_ / 8;
    if (bits_ <= 8) return palette_[*at >> (8 - bits_ - x * bits_ % 8) & ((1U << bits_) - 1)];
    uint32_t value = 0;
    for (uint32_t byte = 0; byte < bits_ / 8; ++byte) value |= uint32_t{at[byte]} << (8 * byte);
    return value;
  }

  void Expand(const uint8_t* row, uint8_t* out) const {
    std::array<float, kPixelBytes> scales{};
    std::ranges::transform(masks_, scales.begin(), [](uint32_t mask) {
      return mask == 0 ? 0 : 255 / static_cast<float>(mask);
    });
    for (int x = 0; x < stored_size_.width; ++x) {
      const uint32_t pixel = Pixel(row, x);
      for (size_t channel = 0; channel < kPixelBytes; ++channel) {
        const float level = static_cast<float>(pixel & masks_[channel]) * scales[channel];
        // NOLINTNEXTLINE(bugprone-incorrect-roundings): it is never negative.
        *out++ = static_cast<uint8_t>(level + 0.5F);
      }
    }
  }

  // Decodes RLE to one byte per pixel, in the file's row order.
  absl::StatusOr<std::string> UnpackRuns() const {
    enum Escape : uint32_t { kEndOfRow, kEndOfPicture, kMove };
    const uint64_t width = stored_size_.width;
    const uint64_t height = stored_size_.height;
    std::string indices(width * height, 0);
    uint64_t x = 0;
    uint64_t y = 0;
    const auto put = [&](uint32_t byte, uint32_t i) {
      const uint32_t index = bits_ == 8 ? byte : i % 2 == 0 ? byte >> 4 : byte & 15;
      if (x < width) indices[y * width + x++] = static_cast<char>(index);
    };
    for (uint64_t at = start_; y < height;) {
      if (at > bytes_.size()) return CutShort();
      if (y == height - 1 && x == width) break;
      if (at + 2 > bytes_.size()) return CutShort();
      const uint32_t count = Number(at, 1);
      const uint32_t code = Number(at + 1, 1);
      at += 2;
      if (count > 0) {
        for (uint32_t i = 0; i < count && x < width; ++i) put(code, i);
      } else if (code == kEndOfPicture) {
        break;
      } else if (code == kEndOfRow) {
        x = 0;
        ++y;
      } else if (code == kMove) {
        x += Number(at, 1);
        y += Number(at + 1, 1);
        at += 2;
      } else {
        for (uint32_t i = 0; i < code; ++i) put(Number(at + i * bits_ / 8, 1), i);
        at += (uint64_t{code} * bits_ + 15) / 16 * 2;
      }
    }
    return indices;
  }

  const absl::string_view bytes_;
  uint64_t start_ = 0;  // Offset of the pixels.
  uint32_t bits_ = 0;
  uint32_t compression_ = kPlain;
  bool is_top_down_ = false;
  std::array<uint32_t, kPixelBytes> masks_ = {0xff0000, 0xff00, 0xff, 0};
  std::array<uint32_t, 256> palette_{};
};

}  // namespace

std::unique_ptr<ImageFile> MakeBmpFile(absl::string_view bytes) {
  return std::make_unique<BmpFile>(bytes);
}

}  // namespace inferry
