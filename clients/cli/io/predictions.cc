#include "clients/cli/io/predictions.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <ranges>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "clients/cli/io/canvas.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "server/vision/codecs/image_file.h"

namespace inferry {
namespace {

constexpr double kLongestDrawnSide = 4096;
constexpr double kMostMegapixels = 1000;  // The daemon has already applied its limit.

std::string Caption(const Json& prediction) {
  return absl::StrFormat("%s %.0f%%", prediction.at("label").get<std::string>(),
                         100 * prediction.at("confidence").get<double>());
}

// Empty if the prediction has no location.
std::vector<Pixel> Outline(const Json& prediction, double scale) {
  std::vector<Pixel> outline;
  const auto add = [&](double x, double y) {
    outline.push_back({static_cast<int>(x * scale), static_cast<int>(y * scale)});
  };
  if (prediction.contains("corners")) {
    for (const Json& corner : prediction["corners"]) add(corner.at(0), corner.at(1));
  } else if (prediction.contains("x_min")) {
    add(prediction.at("x_min"), prediction.at("y_min"));
    add(prediction.at("x_max"), prediction.at("y_min"));
    add(prediction.at("x_max"), prediction.at("y_max"));
    add(prediction.at("x_min"), prediction.at("y_max"));
  }
  return outline;
}

// The mask is decoded composited on white, so apply it like a colour filter.
absl::Status Tint(const std::string& base64, Image& image) {
  std::string png;
  absl::Base64Unescape(base64, &png);
  ASSIGN_OR_RETURN(const auto file, Annotate(ImageFile::Open(png, kMostMegapixels), "the mask"));
  ASSIGN_OR_RETURN(const Image mask, file->Read(image.size()));
  uint8_t* pixel = image.at(0, 0);
  const uint8_t* glass = mask.at(0, 0);
  for (int64_t i = 0; i < image.size().pixels(); ++i, pixel += kPixelBytes, glass += kPixelBytes) {
    const int clear = *std::min_element(glass, glass + 3);
    for (int channel = 0; channel < 3; ++channel)
      pixel[channel] = pixel[channel] * clear / 255 + glass[channel] - clear;
  }
  return absl::OkStatus();
}

}  // namespace

void PrintPredictions(const Json& answer) {
  for (const Json& prediction : answer.at("predictions")) {
    std::cout << Printable(Caption(prediction));
    if (const std::vector<Pixel> outline = Outline(prediction, 1); !outline.empty()) {
      std::cout << absl::StrFormat("  from (%d, %d) to (%d, %d)", outline[0].x, outline[0].y,
                                   outline[outline.size() / 2].x, outline[outline.size() / 2].y);
    }
    if (prediction.contains("area"))
      std::cout << absl::StrFormat(", %.1f%% of the photo", 100 * prediction["area"].get<double>());
    std::cout << "\n";
  }
  if (answer.at("predictions").empty()) std::cout << "nothing found\n";
  // A classifier always has more classes, so that is not worth a message.
  if (answer.value("truncated", false) && answer.at("decoder") != "classes")
    std::cout << "more were found; --max-results raises the limit\n";
}

absl::StatusOr<Image> DrawPredictions(absl::string_view photo, const Json& answer) {
  ASSIGN_OR_RETURN(const auto file, ImageFile::Open(photo, kMostMegapixels));
  const auto [width, height] = file->size();
  const double scale = std::min(kLongestDrawnSide / std::max(width, height), 1.0);
  ASSIGN_OR_RETURN(Image image, file->Read({static_cast<int>(std::ceil(width * scale)),
                                            static_cast<int>(std::ceil(height * scale))}));
  if (answer.contains("mask")) RETURN_IF_ERROR(Tint(answer["mask"], image));
  ASSIGN_OR_RETURN(Canvas canvas, Canvas::Create(image));
  const auto colour = [](const Json& prediction) {
    return ColourOfClass(prediction.value("class", 0));
  };
  const Json& predictions = answer.at("predictions");
  for (const Json& prediction : predictions) {
    if (!answer.contains("mask"))
      canvas.DrawOutline(Outline(prediction, scale), colour(prediction));
  }
  // Captions are drawn over all outlines. Text boxes get none, as they would hide the text.
  for (const Json& prediction : predictions) {
    const std::vector<Pixel> outline = Outline(prediction, scale);
    if (!prediction.contains("corners"))
      canvas.DrawCaption(Caption(prediction), outline.empty() ? Pixel{} : outline[0],
                         colour(prediction));
  }
  return image;
}

}  // namespace inferry
