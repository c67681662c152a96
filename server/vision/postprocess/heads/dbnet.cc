#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "engine/base/status_macros.h"
#include "server/vision/postprocess/postprocessor.h"
#include "server/vision/postprocess/rectangle.h"

namespace inferry {
namespace {

// PaddleOCR's constants.
constexpr float kTextThreshold = 0.3F;
constexpr double kGrowth = 1.5;  // The model is trained to mark a shrunken core of each line.
constexpr double kThinnestCore = 3;

struct Map {
  float at(int x, int y) const { return values[static_cast<size_t>(y) * size.width + x]; }

  absl::Span<const float> values;
  Size size;
};

// Flood-fills the 8-connected patch at `first`. Returns its cells, and clears them in `is_text`.
std::vector<Point> TakePatch(Point first, Size size, std::vector<bool>& is_text) {
  std::vector<Point> patch;
  const auto take = [&](double x, double y) {
    if (x < 0 || y < 0 || x >= size.width || y >= size.height) return;
    auto cell = is_text[static_cast<size_t>(y * size.width + x)];
    if (cell) patch.push_back({x, y});
    cell = false;
  };
  take(first.x, first.y);
  for (size_t next = 0; next < patch.size();) {
    const auto [x, y] = patch[next++];
    for (const int down : {-1, 0, 1}) {
      for (const int across : {-1, 0, 1}) take(x + across, y + down);
    }
  }
  return patch;
}

Box Bounds(absl::Span<const Point> points) {
  const auto [left, right] = std::ranges::minmax(points, {}, &Point::x);
  const auto [top, bottom] = std::ranges::minmax(points, {}, &Point::y);
  return {left.x, top.y, right.x, bottom.y};
}

float MeanInside(const Rectangle& rectangle, const Map& map) {
  const Box bounds = Bounds(rectangle.Corners());
  double sum = 0;
  double count = 0;
  for (int y = std::max(static_cast<int>(bounds.top), 0);
       y < map.size.height && y <= bounds.bottom + 1; ++y) {
    for (int x = std::max(static_cast<int>(bounds.left), 0);
         x < map.size.width && x <= bounds.right + 1; ++x) {
      if (!rectangle.Contains({static_cast<double>(x), static_cast<double>(y)})) continue;
      sum += map.at(x, y);
      ++count;
    }
  }
  return static_cast<float>(sum / count);
}

void AddLine(const ModelOutputs& outputs, const Map& map, Rectangle core,
             std::vector<Prediction>& lines) {
  if (std::min(core.width, core.height) < kThinnestCore) return;
  Prediction line = {.confidence = MeanInside(core, map), .text = "text"};
  const double growth = kGrowth * core.width * core.height / (core.width + core.height);
  core.width += growth;
  core.height += growth;
  const Size input = outputs.transform.input;
  for (const auto [x, y] : core.Corners()) {
    line.corners.push_back(outputs.transform.ToImage(Point{
        (x + 0.5) * input.width / map.size.width, (y + 0.5) * input.height / map.size.height}));
  }
  const Box box = Bounds(line.corners);
  line.box = box;
  if (outputs.IsConfident(line.confidence) && box.width() > 0 && box.height() > 0)
    lines.push_back(std::move(line));
}

// A box joins a row if its centre is within half the smaller height of the row's first box.
void SortForReading(std::vector<Prediction>& lines) {
  const auto middle = [](const Prediction& line) {
    return (line.corners[0].y + line.corners[2].y) / 2;
  };
  const auto height = [](const Prediction& line) { return line.corners[3].y - line.corners[0].y; };
  std::ranges::stable_sort(lines, {}, middle);
  for (auto first = lines.begin(); first != lines.end();) {
    auto end = first + 1;
    while (end != lines.end() &&
           middle(*end) - middle(*first) < std::min(height(*first), height(*end)) / 2)
      ++end;
    std::ranges::stable_sort(first, end, {},
                             [](const Prediction& line) { return line.corners[0].x; });
    first = end;
  }
}

Tensor Sigmoids(const Tensor& logits) {
  Tensor result(DType::kFloat32, logits.shape());
  std::ranges::transform(logits.values<float>(), result.mutable_values<float>().begin(), Sigmoid);
  return result;
}

absl::StatusOr<Predictions> Decode(const ModelOutputs& outputs) {
  constexpr char kWanted[] = "one output of [1, 1, height, width] or [1, height, width, 1]";
  ASSIGN_OR_RETURN(const Tensor tensor, outputs.Only(kWanted));
  Shape shape = tensor.shape();
  if (Rank(shape) == 4 && (shape[1] == 1 || shape[3] == 1))
    shape.erase(shape.begin() + (shape[1] == 1 ? 1 : 3));
  if (Rank(shape) != 3 || shape[0] != 1) return outputs.ShapeError(kWanted);
  const Tensor probabilities = outputs.AreLogits() ? Sigmoids(tensor) : tensor;
  const Map map = {probabilities.values<float>(),
                   {static_cast<int>(shape[2]), static_cast<int>(shape[1])}};
  std::vector<bool> is_text(map.values.size());
  for (size_t i = 0; i < is_text.size(); ++i) is_text[i] = map.values[i] > kTextThreshold;

  Predictions predictions;
  for (int y = 0; y < map.size.height; ++y) {
    for (int x = 0; x < map.size.width; ++x) {
      std::vector<Point> patch =
          TakePatch({static_cast<double>(x), static_cast<double>(y)}, map.size, is_text);
      if (!patch.empty())
        AddLine(outputs, map, Rectangle::Around(std::move(patch)), predictions.list);
    }
  }
  KeepMostConfident(predictions, outputs.options.max_results);
  SortForReading(predictions.list);
  return predictions;
}

}  // namespace

constexpr Postprocessor kDbnetPostprocessor = {.name = "dbnet",
                                               .decode = Decode,
                                               .min_confidence = 0.6,
                                               .max_results = 1000,
                                               .max_side = 960,
                                               .size_multiple = 32};

}  // namespace inferry
