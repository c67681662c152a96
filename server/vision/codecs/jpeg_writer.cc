#include "server/vision/codecs/jpeg_writer.h"

#include <cstdio>
#include <cstdlib>
#include <memory>

#include "jpeglib.h"

namespace inferry {

std::string EncodeJpeg(const Image& image) {
  constexpr int kQuality = 92;
  jpeg_error_mgr errors = {};
  jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&jpeg);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;  // NOLINT(google-runtime-int): the type is libjpeg's.
  jpeg_mem_dest(&jpeg, &bytes, &size);
  jpeg.image_width = image.size().width;
  jpeg.image_height = image.size().height;
  jpeg.input_components = kPixelBytes;
  jpeg.in_color_space = JCS_EXT_RGBX;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, kQuality, TRUE);
  jpeg_start_compress(&jpeg, TRUE);
  for (int y = 0; y < image.size().height; ++y) {
    auto* row = const_cast<uint8_t*>(image.at(0, y));
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  const std::unique_ptr<unsigned char, decltype(&std::free)> owner(bytes, std::free);
  return {reinterpret_cast<const char*>(bytes), size};
}

}  // namespace inferry
