#ifndef INFERRY_SERVER_VISION_CODECS_JPEG_WRITER_H_
#define INFERRY_SERVER_VISION_CODECS_JPEG_WRITER_H_

#include <string>

#include "server/vision/codecs/image.h"

namespace inferry {

// For the CLI only: libjpeg exits the process if it runs out of memory.
std::string EncodeJpeg(const Image& image);

}  // namespace inferry

#endif  // INFERRY_SERVER_VISION_CODECS_JPEG_WRITER_H_
