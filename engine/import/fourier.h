#ifndef INFERRY_ENGINE_IMPORT_FOURIER_H_
#define INFERRY_ENGINE_IMPORT_FOURIER_H_

#include <cstdint>

#include "engine/import/graph_writer.h"

namespace inferry {

inline constexpr int64_t kLongestTransform = 4096;  // Its basis takes up to 256 MiB.

// A discrete Fourier transform of `length` samples, as a Dense layer whose weights are its basis.
struct Transform {
  int64_t length;
  int64_t samples;  // The input's length; zero-padded to `length`.
  int64_t bins;     // The output's length.
  bool from_pairs;  // The input is complex, as pairs of floats.
  bool inverse = false;
  // The input is the first half of a real signal's spectrum, and the output that signal.
  bool to_floats = false;
};

// Transforms the last axis, where complex pairs are interleaved.
Operand AddTransform(GraphWriter& writer, const Operand& input, const Transform& transform);

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_FOURIER_H_
