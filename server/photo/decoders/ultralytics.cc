#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "engine/core/status_macros.h"
#include "server/photo/boxes.h"
#include "server/photo/decoder.h"

namespace inferry {
namespace {

constexpr int64_t kBoxColumns = 4;
constexpr int64_t kEndToEndColumns = 6;
constexpr int64_t kV5AnchorsInCell = 3;
// Boxes from 0 to 1 may overshoot, but no head gives only boxes within so few pixels of the corner.
constexpr float kLargestNormalised = 4;

// A row for each anchor, whichever way the tensor lies.
struct Table {
  float at(int64_t row, int64_t column) const {
    return values[is_transposed ? column * rows + row : row * columns + column];
  }

  absl::Span<const float> values;
  int64_t rows;
  int64_t columns;
  bool is_transposed;
};

bool HasAnchors(int64_t count, int64_t in_cell, Size input) {
  return count == in_cell * CountCells(input, 32) || count == in_cell * CountCells(input, 64);
}

// What turns a box's numbers into pixels. ONNX exports have pixels, and TFLite ones do not.
Point UnitOf(const Table& table, Size input) {
  for (int64_t row = 0; row < table.rows; ++row) {
    for (int64_t column = 0; column < kBoxColumns; ++column) {
      if (table.at(row, column) > kLargestNormalised) return {1, 1};
    }
  }
  return {static_cast<double>(input.width), static_cast<double>(input.height)};
}

// Rows are two corners, a score and a class, and the model has left no overlaps.
Findings DecodeEndToEnd(const ModelOutputs& outputs, const Table& table, Point unit) {
  Findings findings;
  for (int64_t row = 0; row < table.rows; ++row) {
    AddBox(outputs,
           {table.at(row, 0) * unit.x, table.at(row, 1) * unit.y, table.at(row, 2) * unit.x,
            table.at(row, 3) * unit.y},
           table.at(row, 5), table.at(row, 4), findings.list);
  }
  KeepMostConfident(findings.list, outputs.options.max_results);
  return findings;
}

absl::StatusOr<Findings> Decode(const ModelOutputs& outputs) {
  constexpr char kWanted[] =
      "one output of [1, 4 + classes, anchors], [1, anchors, 5 + classes] or [1, boxes, 6]";
  ASSIGN_OR_RETURN(const Tensor tensor, outputs.Only(kWanted));
  const Shape& shape = tensor.shape();
  if (Rank(shape) != 3 || shape[0] != 1) return outputs.Misfit(kWanted);
  const Size input = outputs.framing.input;
  const bool is_v5 = HasAnchors(shape[1], kV5AnchorsInCell, input);
  const bool is_transposed = HasAnchors(shape[2], 1, input) ||
                             (!is_v5 && shape[1] < shape[2] && shape[2] != kEndToEndColumns);
  const Table table = {tensor.values<float>(), shape[is_transposed ? 2 : 1],
                       shape[is_transposed ? 1 : 2], is_transposed};
  if (table.columns <= kBoxColumns) return outputs.Misfit(kWanted);
  const Point unit = UnitOf(table, input);
  const bool is_plain = is_transposed || HasAnchors(table.rows, 1, input);
  if (!is_plain && !is_v5 && table.columns == kEndToEndColumns) {
    Findings findings = DecodeEndToEnd(outputs, table, unit);
    // Only its answers show how many classes this form has.
    for (const Finding& finding : findings.list) {
      const int64_t least = finding.class_number.value_or(0) + 1;
      if (least > std::ssize(outputs.labels)) RETURN_IF_ERROR(outputs.CheckLabels(least));
    }
    return findings;
  }

  // YOLOv5 has a score for "an object" before those of the classes.
  const int64_t first_class = kBoxColumns + (is_plain ? 0 : 1);
  if (table.columns == first_class || !(is_plain || is_v5)) return outputs.Misfit(kWanted);
  RETURN_IF_ERROR(outputs.CheckLabels(table.columns - first_class));
  std::vector<Candidate> candidates;
  for (int64_t row = 0; row < table.rows; ++row) {
    int64_t best = first_class;
    for (int64_t column = best + 1; column < table.columns; ++column) {
      if (table.at(row, column) > table.at(row, best)) best = column;
    }
    const float confidence = table.at(row, best) * (is_plain ? 1 : table.at(row, kBoxColumns));
    if (!outputs.IsConfident(confidence)) continue;
    candidates.push_back({AroundCentre(table.at(row, 0) * unit.x, table.at(row, 1) * unit.y,
                                       table.at(row, 2) * unit.x, table.at(row, 3) * unit.y),
                          best - first_class, confidence});
  }
  return SuppressOverlaps(outputs, std::move(candidates));
}

}  // namespace

constexpr Decoder kUltralyticsDecoder = {.name = "ultralytics",
                                         .decode = Decode,
                                         .min_confidence = 0.4,
                                         .max_results = 20,
                                         .resize = "letterbox",
                                         .is_detector = true};

}  // namespace inferry
