#ifndef INFERRY_SERVER_VISION_CODECS_RESAMPLER_H_
#define INFERRY_SERVER_VISION_CODECS_RESAMPLER_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "server/vision/codecs/image.h"

namespace inferry {

// Resizes an image as a codec delivers its rows, and keeps only the rows that it still needs. Uses
// a triangle filter that widens with the reduction, so that no pixel is skipped.
class Resampler {
 public:
  // Maps `window`, in an image of size `source`, to an image of size `target`.
  Resampler(Size source, const Box& window, Size target);

  // For each row from the top: write its pixels to NextRow(), and call TakeRow().
  uint8_t* NextRow() { return RowAt(rows_taken_); }
  void TakeRow();

  Image Finish() && { return std::move(result_); }

 private:
  // For each target position, `taps` weights for the source positions from `first`.
  struct Filter {
    Filter(int source, double start, double length, int target);

    int taps;
    std::vector<int> first;
    std::vector<float> weights;
  };

  uint8_t* RowAt(int y) { return ring_.at(0, y % vertical_.taps); }
  void BlendRows(int y);
  void BlendColumns(int y);

  const Filter horizontal_;
  const Filter vertical_;
  Image ring_;
  std::vector<uint16_t> sums_;  // One row at the source's width, in 256ths.
  std::vector<float> line_;     // sums_ as floats.
  Image result_;
  int rows_taken_ = 0;
  int rows_made_ = 0;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_VISION_CODECS_RESAMPLER_H_
