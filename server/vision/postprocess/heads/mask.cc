#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "engine/base/status_macros.h"
#include "engine/tensor/element_type.h"
#include "server/base/labels.h"
#include "server/vision/codecs/png_writer.h"
#include "server/vision/postprocess/postprocessor.h"

namespace inferry {
namespace {

constexpr int kMostClasses = 256;
constexpr char kWanted[] =
    "one output with scores for up to 256 classes, or a class number, at each place";

struct Choice {
  uint8_t class_number;
  float confidence;
};

// The model's scores, with the classes last.
struct Grid {
  Choice Choose(absl::Span<float> own) const {
    const auto best = std::ranges::max_element(own) - own.begin();
    if (are_logits) Softmax(own);
    return {static_cast<uint8_t>(best), own[best]};
  }

  Size size;
  int classes = 0;
  bool are_logits = false;
  std::vector<float> scores;  // Empty if the model outputs class numbers.
  std::vector<Choice> choices;
};

absl::StatusOr<Grid> ReadGrid(const ModelOutputs& outputs) {
  if (outputs.tensors.size() != 1) return outputs.ShapeError(kWanted);
  const Tensor reals = ToFloats(outputs.tensors[0]);
  Shape shape = reals.shape();
  if (Rank(shape) == 3) shape.push_back(1);
  if (Rank(shape) != 4 || shape[0] != 1 || IsEmpty(shape)) return outputs.ShapeError(kWanted);
  // Assume the input's layout, unless only the other one fits the labels.
  const auto fits = [&](int axis) {
    return shape[axis] == 1 || shape[axis] == std::ssize(outputs.labels);
  };
  const bool is_first = fits(1) == fits(3) ? outputs.options.is_channels_first : fits(1);
  const auto channels = static_cast<int>(shape[is_first ? 1 : 3]);
  Grid grid = {
      {static_cast<int>(shape[is_first ? 3 : 2]), static_cast<int>(shape[is_first ? 2 : 1])}};
  const absl::Span<const float> values = reals.values<float>();
  if (IsIntegral(outputs.tensors[0].dtype()) ||
      outputs.options.scores == ValueKind::kClassNumbers) {
    if (channels != 1) return outputs.ShapeError(kWanted);
    for (const float given : values) {
      const float value = std::round(given);
      if (!(value >= 0 && value < kMostClasses)) return outputs.ShapeError(kWanted);
      grid.choices.push_back({static_cast<uint8_t>(value), 1});
      grid.classes = std::max(grid.classes, static_cast<int>(value) + 1);
    }
    if (grid.classes > std::ssize(outputs.labels))
      RETURN_IF_ERROR(outputs.CheckLabels(grid.classes));
    return grid;
  }

  if (channels > kMostClasses) return outputs.ShapeError(kWanted);
  grid.classes = std::max(channels, 2);
  RETURN_IF_ERROR(outputs.CheckLabels(grid.classes));
  grid.are_logits = outputs.AreLogits();
  const size_t cells = grid.size.pixels();
  grid.scores.reserve(cells * grid.classes);
  std::vector<float> own;
  for (size_t cell = 0; cell < cells; ++cell) {
    own.clear();
    if (channels == 1) own.push_back(grid.are_logits ? 0 : 1 - values[cell]);
    for (int channel = 0; channel < channels; ++channel)
      own.push_back(values[is_first ? channel * cells + cell : cell * channels + channel]);
    grid.scores.insert(grid.scores.end(), own.begin(), own.end());
    grid.choices.push_back(grid.Choose(absl::MakeSpan(own)));
  }
  return grid;
}

// The two grid cells that an image pixel lies between, along one axis.
struct Between {
  size_t low;
  size_t high;
  float share;   // Interpolation weight of `high`.
  bool is_seen;  // False for pixels that were cropped away.

  size_t nearest() const { return share < 0.5F ? low : high; }
};

std::vector<Between> Locate(int pixels, double start, double length, int input, int cells) {
  std::vector<Between> places;
  for (int pixel = 0; pixel < pixels; ++pixel) {
    const double share = (start + (pixel + 0.5) * length / pixels) / input;
    const double cell = std::clamp(share * cells - 0.5, 0.0, cells - 1.0);
    places.push_back({static_cast<size_t>(cell), static_cast<size_t>(std::ceil(cell)),
                      static_cast<float>(cell - std::floor(cell)), share >= 0 && share <= 1});
  }
  return places;
}

// If the four cells have the same best class, so does any blend, and interpolation is skipped.
Choice ChooseAt(const Grid& grid, const Between& x, const Between& y, std::vector<float>& blend) {
  const size_t width = grid.size.width;
  const Choice nearest = grid.choices[y.nearest() * width + x.nearest()];
  const size_t cells[] = {y.low * width + x.low, y.low * width + x.high, y.high * width + x.low,
                          y.high * width + x.high};
  if (grid.scores.empty() || std::ranges::all_of(cells, [&](size_t cell) {
        return grid.choices[cell].class_number == nearest.class_number;
      }))
    return nearest;
  for (size_t number = 0; number < blend.size(); ++number) {
    const auto score = [&](int corner) {
      return grid.scores[cells[corner] * grid.classes + number];
    };
    blend[number] = std::lerp(std::lerp(score(0), score(1), x.share),
                              std::lerp(score(2), score(3), x.share), y.share);
  }
  return grid.Choose(absl::MakeSpan(blend));
}

struct Region {
  void Add(double x, double y, float confidence) {
    box = {std::min(box.left, x), std::min(box.top, y), std::max(box.right, x + 1), y + 1};
    ++pixels;
    confidences += confidence;
  }

  Box box = {HUGE_VAL, HUGE_VAL, 0, 0};
  double pixels = 0;
  double confidences = 0;
};

absl::StatusOr<Predictions> Decode(const ModelOutputs& outputs) {
  ASSIGN_OR_RETURN(const Grid grid, ReadGrid(outputs));
  const ImageTransform& transform = outputs.transform;
  const std::vector<Between> columns =
      Locate(transform.photo.width, transform.place.left, transform.place.width(),
             transform.input.width, grid.size.width);
  const std::vector<Between> rows =
      Locate(transform.photo.height, transform.place.top, transform.place.height(),
             transform.input.height, grid.size.height);
  const bool has_background = outputs.labels.empty() || IsBackground(outputs.labels[0]);
  std::vector<Colour> palette;
  for (int number = 0; number < grid.classes; ++number)
    palette.emplace_back(ColourOfClass(number))[3] = number == 0 && has_background ? 0 : 128;

  std::vector<Region> regions(grid.classes);
  std::vector<float> blend(grid.classes);
  const auto fill = [&](int y, uint8_t* row) {
    for (int x = 0; x < transform.photo.width; ++x) {
      row[x] = 0;
      if (!columns[x].is_seen || !rows[y].is_seen) continue;
      const Choice choice = ChooseAt(grid, columns[x], rows[y], blend);
      row[x] = choice.class_number;
      if (row[x] > 0 || !has_background) regions[row[x]].Add(x, y, choice.confidence);
    }
  };
  Predictions predictions;
  ASSIGN_OR_RETURN(predictions.mask_png, EncodePalettePng(transform.photo, palette, fill));
  for (int number = 0; number < grid.classes; ++number) {
    const auto& [box, pixels, confidences] = regions[number];
    const auto confidence = static_cast<float>(confidences / std::max(pixels, 1.0));
    if (pixels == 0 || !outputs.IsConfident(confidence)) continue;
    predictions.list.push_back(
        {number, confidence, box, {}, {}, pixels / static_cast<double>(transform.photo.pixels())});
  }
  KeepMostConfident(predictions, outputs.options.max_results);
  std::ranges::stable_sort(predictions.list, std::greater(), &Prediction::area);
  return predictions;
}

}  // namespace

constexpr Postprocessor kMaskPostprocessor = {
    .name = "mask", .decode = Decode, .max_results = kMostClasses, .needs_score_kind = true};

}  // namespace inferry
