#include "engine/ops/detection.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <limits>

#include "engine/base/status_macros.h"
#include "engine/ops/scalar_function.h"
#include "engine/tensor/suppression.h"

namespace inferry {
namespace {

struct Box {
  float top, left, bottom, right;
};

struct Detection {
  float score;
  int64_t anchor;
  int64_t label;
};

// Ignores NaNs. Compilers keep the running maxima in vectors.
float Largest(absl::Span<const float> values) {
  constexpr size_t kLanes = 8;
  std::array<float, kLanes> largest{};
  largest.fill(-std::numeric_limits<float>::infinity());
  if (values.size() < kLanes) {
    for (const float value : values) largest[0] = std::max(largest[0], value);
    return largest[0];
  }
  for (size_t i = 0; i < values.size(); i += kLanes) {
    const float* next = &values[std::min(i, values.size() - kLanes)];
    for (size_t j = 0; j < kLanes; ++j) largest[j] = next[j] > largest[j] ? next[j] : largest[j];
  }
  return std::ranges::max(largest);
}

// The score that a raw value of the scores' tensor stands for. It is monotonic.
float ScoreOf(const DetectionOptions& options, float given) {
  if (!options.sigmoid_type) return given;
  const ElementType& type = *options.sigmoid_type;
  const float score = kLogistic.real(given, 0, 0);
  if (!type.is_quantized()) return score;
  return type.scale() * static_cast<float>(Quantize(score, type) - type.zero_point());
}

// No raw value below this has a score that reaches the threshold.
float LeastCandidate(const DetectionOptions& options) {
  if (!options.sigmoid_type) return options.score_threshold;
  float low = -100;
  if (ScoreOf(options, low) >= options.score_threshold)
    return -std::numeric_limits<float>::infinity();
  for (int exponent = 6; exponent > -7; --exponent) {
    const float step = std::ldexp(1.0F, exponent);
    if (ScoreOf(options, low + step) < options.score_threshold) low += step;
  }
  return low;
}

// Finds the detections of one item.
class Detector {
 public:
  Detector(const DetectionOptions& options, absl::Span<const Tensor> inputs)
      : options_(options),
        encodings_(inputs[0].values<float>().data()),
        scores_(inputs[1].values<float>().data()),
        anchors_(inputs[2].values<float>().data()),
        anchor_count_(inputs[0].shape()[1]),
        encoding_length_(inputs[0].shape()[2]),
        score_columns_(inputs[1].shape()[2]),
        least_candidate_(LeastCandidate(options)) {}

  Box Decode(int64_t anchor) const {
    const float* code = encodings_ + anchor * encoding_length_;
    const float* prior = anchors_ + anchor * 4;
    const auto centre = [](double offset, double scale, double size, double origin) {
      return static_cast<float>(offset / scale * size + origin);
    };
    const auto half = [](double logarithm, double scale, double size) {
      return static_cast<float>(0.5 * std::exp(logarithm / scale) * size);
    };
    const float y = centre(code[0], options_.y_scale, prior[2], prior[0]);
    const float x = centre(code[1], options_.x_scale, prior[3], prior[1]);
    const float half_height = half(code[2], options_.height_scale, prior[2]);
    const float half_width = half(code[3], options_.width_scale, prior[3]);
    return {y - half_height, x - half_width, y + half_height, x + half_width};
  }

  // Returns max_classes_per_detection rows for each kept anchor, some unused if classes are fewer.
  std::vector<std::vector<Detection>> SuppressAcrossClasses() const {
    std::vector<Detection> candidates;
    for (int64_t anchor = 0; anchor < anchor_count_; ++anchor) {
      Consider(Largest(Scores(anchor)), anchor, 0, candidates);
    }
    std::vector<std::vector<Detection>> kept;
    for (const Detection& best : Suppress(std::move(candidates), options_.max_detections)) {
      std::vector<Detection>& labels = kept.emplace_back();
      for (int64_t label = 0; label < options_.classes; ++label) {
        const float score = ScoreOf(options_, Scores(best.anchor)[label]);
        if (!std::isnan(score)) labels.push_back({score, best.anchor, label});
      }
      KeepBest(labels, options_.max_classes_per_detection);
    }
    return kept;
  }

  std::vector<Detection> SuppressPerClass() const {
    const int64_t per_class = std::min(options_.detections_per_class, options_.max_detections);
    std::vector<Detection> kept;
    for (int64_t label = 0; label < options_.classes; ++label) {
      std::vector<Detection> candidates;
      for (int64_t anchor = 0; anchor < anchor_count_; ++anchor) {
        Consider(Scores(anchor)[label], anchor, label, candidates);
      }
      std::ranges::copy(Suppress(std::move(candidates), per_class), std::back_inserter(kept));
    }
    KeepBest(kept, options_.max_detections);
    return kept;
  }

 private:
  absl::Span<const float> Scores(int64_t anchor) const {
    return {scores_ + (anchor + 1) * score_columns_ - options_.classes,
            static_cast<size_t>(options_.classes)};
  }

  void Consider(float given, int64_t anchor, int64_t label,
                std::vector<Detection>& candidates) const {
    if (given < least_candidate_) return;
    const float score = ScoreOf(options_, given);
    if (score >= options_.score_threshold) candidates.push_back({score, anchor, label});
  }

  static void KeepBest(std::vector<Detection>& detections, int64_t limit) {
    std::ranges::stable_sort(detections, std::greater<>(), &Detection::score);
    detections.resize(std::min(detections.size(), static_cast<size_t>(limit)));
  }

  // A heap, since few of the candidates are ever looked at. Ties go to the lower anchor.
  std::vector<Detection> Suppress(std::vector<Detection> candidates, int64_t limit) const {
    const auto is_worse = [](const Detection& a, const Detection& b) {
      return a.score != b.score ? a.score < b.score : a.anchor > b.anchor;
    };
    std::ranges::make_heap(candidates, is_worse);
    std::vector<Detection> kept;
    Suppression<Box> suppression(options_.iou_threshold);
    for (; !candidates.empty() && std::ssize(kept) < limit; candidates.pop_back()) {
      std::ranges::pop_heap(candidates, is_worse);
      if (suppression.Keep(Decode(candidates.back().anchor))) kept.push_back(candidates.back());
    }
    return kept;
  }

  const DetectionOptions& options_;
  const float* encodings_;
  const float* scores_;
  const float* anchors_;
  int64_t anchor_count_;
  int64_t encoding_length_;
  int64_t score_columns_;
  float least_candidate_;
};

}  // namespace

absl::StatusOr<std::vector<Shape>> DetectBoxes::InferShapes(absl::Span<const Shape> inputs) const {
  for (const int64_t count : {options.max_detections, options.max_classes_per_detection,
                              options.detections_per_class, options.classes}) {
    if (count < 1 || count > kMaxElements) {
      return InvalidArgument("a count of detections or classes is ", count, "; it must be 1 to ",
                             kMaxElements);
    }
  }
  if (!(options.iou_threshold > 0 && options.iou_threshold <= 1)) {
    return InvalidArgument("the IoU threshold is ", options.iou_threshold,
                           "; it must be above 0 and at most 1");
  }
  const Shape& encodings = inputs[0];
  const Shape& scores = inputs[1];
  if (!Compatible(encodings, {1, kDynamic, kDynamic}) ||
      (encodings[2] != kDynamic && encodings[2] < 4) ||
      !(Compatible(scores, {1, encodings[1], options.classes}) ||
        Compatible(scores, {1, encodings[1], options.classes + 1})) ||
      !Compatible(inputs[2], {encodings[1], 4})) {
    return InvalidArgument("the inputs have shapes ", ToString(encodings), ", ", ToString(scores),
                           " and ", ToString(inputs[2]), "; they must be [1,N,4], [1,N,",
                           options.classes, " or ", options.classes + 1, "] and [N,4]");
  }
  const int64_t rows = options.max_detections * options.max_classes_per_detection;
  return std::vector<Shape>{{1, rows, 4}, {1, rows}, {1, rows}, {1}};
}

void DetectBoxes::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  for (Tensor& output : outputs) std::ranges::fill(output.mutable_values<float>(), 0.0F);
  const Detector detector(options, inputs);
  const auto write = [&](size_t row, const std::vector<Detection>& detections) {
    for (const Detection& detection : detections) {
      outputs[0].mutable_values<Box>()[row] = detector.Decode(detection.anchor);
      outputs[1].mutable_values<float>()[row] = static_cast<float>(detection.label);
      outputs[2].mutable_values<float>()[row++] = detection.score;
    }
  };
  size_t count = 0;
  if (options.suppress_per_class) {
    const std::vector<Detection> kept = detector.SuppressPerClass();
    write(0, kept);
    count = kept.size();
  } else {
    for (const std::vector<Detection>& labels : detector.SuppressAcrossClasses()) {
      write(count++ * options.max_classes_per_detection, labels);
    }
  }
  outputs[3].mutable_values<float>()[0] = static_cast<float>(count);
}

}  // namespace inferry
