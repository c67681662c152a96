#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "engine/base/status_macros.h"
#include "server/vision/postprocess/boxes.h"
#include "server/vision/postprocess/postprocessor.h"

namespace inferry {
namespace {

using config::Photo;

constexpr int64_t kBoxColumns = 4;
constexpr int64_t kEndToEndColumns = 6;
constexpr int64_t kMostAnchorsInCell = 4;
// The defaults of Ultralytics' package, and the IoU threshold of YOLOv5's repository.
constexpr int kMostDetections = 300;
constexpr double kIouThreshold = 0.7;
constexpr double kV5IouThreshold = 0.45;
// Normalised boxes may exceed 1, but no head puts all its boxes within this many pixels of (0, 0).
constexpr float kLargestNormalised = 4;

// The output as one row per anchor, whether or not the tensor is transposed.
struct Table {
  float at(int64_t row, int64_t column) const {
    return values[is_transposed ? column * rows + row : row * columns + column];
  }

  // YOLOv5 has an objectness score before the class scores.
  int64_t first_class() const { return kBoxColumns + (head == Photo::objectness ? 1 : 0); }

  Photo::YoloHead head;
  absl::Span<const float> values;
  int64_t rows;
  int64_t columns;
  bool is_transposed;
};

constexpr char kWanted[] =
    "one output of [1, 4 + classes, anchors], [1, anchors, 5 + classes] or [1, boxes, 6]";

// Whether `rows` is the anchor count of two or more grids with consecutive strides.
bool FillsGrids(int64_t rows, int64_t most_in_cell, Size input) {
  for (int smallest = 4; smallest < 64; smallest *= 2) {
    for (int largest = 2 * smallest; largest <= 64; largest *= 2) {
      const int64_t cells = CountCells(input, largest, smallest);
      if (rows % cells == 0 && rows / cells <= most_in_cell) return true;
    }
  }
  return false;
}

bool HasUsualRows(const Table& table, Size input) {
  if (table.head != Photo::end_to_end)
    return FillsGrids(table.rows, table.head == Photo::plain ? 1 : kMostAnchorsInCell, input);
  // An end-to-end head keeps a round number of boxes, or every anchor of a small input.
  return (table.rows % 100 == 0 && table.rows <= 1000) ||
         (table.rows < kMostDetections && FillsGrids(table.rows, 1, input));
}

// Infers the head's form from settings, metadata, shapes and labels, never from output values.
absl::StatusOr<Table> ReadTable(const ModelOutputs& outputs) {
  ASSIGN_OR_RETURN(const Tensor tensor, outputs.Only(kWanted));
  const Shape& shape = tensor.shape();
  if (Rank(shape) != 3 || shape[0] != 1) return outputs.ShapeError(kWanted);
  const absl::Span<const float> values = tensor.values<float>();
  std::vector<Table> forms = {{Photo::plain, values, shape[2], shape[1], true}};
  for (const Photo::YoloHead head : {Photo::plain, Photo::objectness, Photo::end_to_end})
    forms.push_back({head, values, shape[1], shape[2], false});
  std::erase_if(forms, [&](const Table& form) {
    return form.head != outputs.options.yolo_head.value_or(form.head) ||
           form.columns <= form.first_class() ||
           (form.head == Photo::end_to_end && form.columns != kEndToEndColumns);
  });
  if (forms.empty()) return outputs.ShapeError(kWanted);
  const auto prefer = [&](auto holds) {
    if (std::ranges::any_of(forms, holds)) std::erase_if(forms, std::not_fn(holds));
  };
  const bool is_ultralytics_export = outputs.metadata.decoder == outputs.decoder;
  prefer(
      [&](const Table& form) { return !is_ultralytics_export || form.head != Photo::objectness; });
  prefer([&](const Table& form) { return HasUsualRows(form, outputs.transform.input); });
  if (!outputs.labels.empty()) {
    const auto fits_labels = [&](const Table& form) {
      return form.head == Photo::end_to_end ||
             form.columns - form.first_class() == std::ssize(outputs.labels);
    };
    if (std::ranges::none_of(forms, fits_labels)) return forms[0];  // CheckLabels reports it.
    prefer(fits_labels);
  }
  prefer([](const Table& form) { return form.rows > form.columns; });
  if (forms.front().head == forms.back().head) return forms[0];
  const auto setting = [](std::string* out, const Table& form) {
    absl::StrAppend(out, "yolo_head: ", Photo::YoloHead_Name(form.head));
  };
  return absl::FailedPreconditionError(absl::StrCat(
      "neither the grids nor the labels tell what the rows of its output ", ToString(shape),
      " hold; write one of these photo settings: ", absl::StrJoin(forms, "  or  ", setting)));
}

// The scale from box coordinates to pixels. ONNX exports use pixels, and TFLite ones use 0 to 1.
Point UnitOf(const Table& table, Size input) {
  // Test only positions: a width may be any multiple of the input's, but a centre lies inside it.
  const int64_t places = table.head == Photo::end_to_end ? kBoxColumns : 2;
  for (int64_t row = 0; row < table.rows; ++row) {
    for (int64_t column = 0; column < places; ++column) {
      if (table.at(row, column) > kLargestNormalised) return {1, 1};
    }
  }
  return {static_cast<double>(input.width), static_cast<double>(input.height)};
}

// Each row is two corners, a score and a class. The model has already removed overlaps.
Predictions DecodeEndToEnd(const ModelOutputs& outputs, const Table& table, Point unit) {
  Predictions predictions;
  for (int64_t row = 0; row < table.rows; ++row) {
    AddBox(outputs,
           {table.at(row, 0) * unit.x, table.at(row, 1) * unit.y, table.at(row, 2) * unit.x,
            table.at(row, 3) * unit.y},
           table.at(row, 5), table.at(row, 4), predictions.list);
  }
  KeepMostConfident(predictions, outputs.options.max_results);
  return predictions;
}

absl::StatusOr<Predictions> Decode(const ModelOutputs& outputs) {
  ASSIGN_OR_RETURN(const Table table, ReadTable(outputs));
  const Point unit = UnitOf(table, outputs.transform.input);
  if (table.head == Photo::end_to_end) {
    Predictions predictions = DecodeEndToEnd(outputs, table, unit);
    // This form's shape has no class count, so check the labels against the predicted classes.
    for (const Prediction& prediction : predictions.list) {
      const int64_t least = prediction.class_number.value_or(0) + 1;
      if (least > std::ssize(outputs.labels)) RETURN_IF_ERROR(outputs.CheckLabels(least));
    }
    return predictions;
  }

  const bool is_plain = table.head == Photo::plain;
  const int64_t first_class = table.first_class();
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
  return SuppressOverlaps(outputs, std::move(candidates),
                          is_plain ? kIouThreshold : kV5IouThreshold);
}

}  // namespace

constexpr Postprocessor kUltralyticsPostprocessor = {.name = "ultralytics",
                                                     .decode = Decode,
                                                     .min_confidence = 0.4,
                                                     .max_results = kMostDetections,
                                                     .resize = "letterbox",
                                                     .is_detector = true};

}  // namespace inferry
