#include "engine/graph/size_advice.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "engine/graph/samples.h"
#include "engine/tensor/signature.h"

namespace inferry {
namespace {

// Each try takes a pass over the graph, so these bound the time that a refusal costs.
constexpr size_t kMostAxes = 8;
constexpr int64_t kMultiples[] = {2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 28, 32, 64, 128, 256};
constexpr int64_t kFarthestNeighbour = 64;

class Adviser {
 public:
  Adviser(const Graph& graph, absl::Span<const Shape> shapes)
      : graph_(graph), shapes_(shapes.begin(), shapes.end()), declared_(graph.InputShapes()) {
    for (int port = 0; port < std::ssize(declared_); ++port) {
      for (int axis = 0; axis < Rank(declared_[port]); ++axis) {
        if (declared_[port][axis] != kDynamic || axes_.size() == kMostAxes) continue;
        axes_.push_back({port, axis});
        given_.push_back(shapes_[port][axis]);
      }
    }
  }

  std::optional<std::string> Advice() const {
    for (const auto method :
         {&Adviser::Unequal, &Adviser::OutOfBounds, &Adviser::NoMultiple, &Adviser::Neighbour}) {
      if (std::optional<std::string> advice = (this->*method)()) return advice;
    }
    return std::nullopt;
  }

 private:
  // `sizes` are those of the dynamic axes.
  bool Works(const Shape& sizes) const {
    std::vector<Shape> shapes = shapes_;
    for (size_t i = 0; i < axes_.size(); ++i) shapes[axes_[i].port][axes_[i].axis] = sizes[i];
    return graph_.Resolve(shapes).ok();
  }

  // Inputs that were given one size, like tokens and their mask, change together.
  bool WorksWith(Shape sizes, size_t i, int64_t size) const {
    for (size_t j = 0; j < sizes.size(); ++j) {
      if (axes_[j].axis == axes_[i].axis && given_[j] == given_[i]) sizes[j] = size;
    }
    return Works(sizes);
  }

  // Such as: input "x": height 100 (axis 2)
  std::string Describe(size_t i) const {
    const auto [port, axis] = axes_[i];
    const int height = LooksChannelsFirst(declared_[port]) ? 2 : 1;
    const bool is_image = declared_[port].size() == 4;
    const char* name = is_image && axis == height       ? "height"
                       : is_image && axis == height + 1 ? "width"
                                                        : "size";
    return absl::StrCat("input ", Quoted(graph_.inputs[port].name), ": ", name, " ", given_[i],
                        " (axis ", axis, ")");
  }

  // Explains each axis whose given size fails while the others have `good` sizes.
  template <typename Explain>
  std::optional<std::string> ExplainFaults(const Shape& good, Explain explain) const {
    std::vector<std::string> faults;
    for (size_t i = 0; i < axes_.size(); ++i) {
      if (WorksWith(good, i, given_[i])) continue;
      const std::optional<std::string> fault = explain(i);
      if (!fault) return std::nullopt;
      faults.push_back(absl::StrCat(Describe(i), " ", *fault));
    }
    return faults.empty() ? std::nullopt : std::optional(absl::StrJoin(faults, "; "));
  }

  std::optional<std::string> Unequal() const {
    for (size_t i = 0; i < axes_.size(); ++i) {
      for (size_t j = 0; j < i; ++j) {
        if (axes_[i].port == axes_[j].port || given_[i] == given_[j] ||
            !WorksWith(given_, i, given_[j]) || WorksWith(given_, i, 2 * given_[j]))
          continue;
        return absl::StrCat(Describe(i), " must equal the ", given_[j], " on axis ", axes_[j].axis,
                            " of input ", Quoted(graph_.inputs[axes_[j].port].name));
      }
    }
    return std::nullopt;
  }

  // For a model with a minimum or maximum size.
  std::optional<std::string> OutOfBounds() const {
    const auto samples = SampleShapes(graph_, declared_, 1);
    if (!samples.ok()) return std::nullopt;
    Shape good;
    for (const auto& [port, axis] : axes_) good.push_back(samples->front()[port][axis]);
    return ExplainFaults(good, [&](size_t i) -> std::optional<std::string> {
      int64_t works = good[i];
      for (int64_t fails = given_[i]; std::abs(works - fails) > 1;) {
        const int64_t middle = (works + fails) / 2;
        (WorksWith(good, i, middle) ? works : fails) = middle;
      }
      const int64_t inwards = given_[i] < works ? 1 : -1;
      for (const int64_t step : {1, 2, 3, 9, 17}) {
        if (!WorksWith(good, i, std::max<int64_t>(works + inwards * step, 1))) return std::nullopt;
      }
      return absl::StrCat(
          inwards > 0 ? "is too small; the least is " : "is too large; the most is ", works);
    });
  }

  std::optional<std::string> NoMultiple() const {
    for (const int64_t multiple : kMultiples) {
      const auto rounded = [&](int64_t further) {
        Shape sizes = given_;
        for (int64_t& size : sizes) size = RoundUp(size, multiple) + further * multiple;
        return sizes;
      };
      if (!Works(rounded(0)) || !Works(rounded(1)) || !Works(rounded(2))) continue;
      const std::optional<std::string> faults = ExplainFaults(rounded(0), [&](size_t /*i*/) {
        return std::optional(absl::StrCat("is not a multiple of ", multiple));
      });
      if (faults) return absl::StrCat(*faults, "; resize it or set pad_multiple: ", multiple);
    }
    return std::nullopt;
  }

  std::optional<std::string> Neighbour() const {
    for (int64_t distance = 1; distance <= kFarthestNeighbour; ++distance) {
      for (size_t i = 0; i < axes_.size(); ++i) {
        for (const int64_t size : {given_[i] + distance, given_[i] - distance}) {
          if (size > 0 && WorksWith(given_, i, size))
            return absl::StrCat(Describe(i), " does not fit the model; ", size, " would");
        }
      }
    }
    return std::nullopt;
  }

  const Graph& graph_;
  std::vector<Shape> shapes_;
  std::vector<Shape> declared_;
  std::vector<PortAxis> axes_;
  Shape given_;
};

}  // namespace

absl::StatusOr<Resolution> ResolveOrAdvise(const Graph& graph, absl::Span<const Shape> shapes) {
  absl::StatusOr<Resolution> resolution = graph.Resolve(shapes);
  if (resolution.ok()) return resolution;
  const auto print = [](std::string* out, const Shape& shape) { out->append(ToString(shape)); };
  return InvalidArgument(
      Adviser(graph, shapes)
          .Advice()
          .value_or(absl::StrCat("the model cannot take ", absl::StrJoin(shapes, " and ", print))),
      " (", resolution.status().message(), ")");
}

}  // namespace inferry
