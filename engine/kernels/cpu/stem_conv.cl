// Stem convolution, whose few input channels make runs too short for conv.cl. The lines that a
// stretch of an output row needs are staged with their padding, so that a pixel's inputs lie at
// fixed offsets and the next pixel's PIXEL_STEP further on. One loop then sums them all.
//
// A line is a row of pixels, or for channels-first input a row of one plane. A unit is a row of the
// output. Weights are as in conv.cl.

#include "cpu/tile.cl"

typedef struct {
  Layer layer;
  int panels, planes, line_channels;
  int stretch, line_length;  // In output pixels, and in floats of the stage.
  Geometry geometry;
} $Arguments;  // Then each weight's offset in the stage.

// These two may write one extra vector, into later lines or the stage's slack.
INLINE void $StageZeros(float* to, int count) {
  NO_UNROLL for (int i = 0; i < count; i += LANES) STORE_VECTOR(Vec, (Vec)(0), private, to + i);
}

INLINE void $StageRun(Source from, float* to, int count) {
  NO_UNROLL for (int i = 0; i < count; i += LANES)
      STORE_VECTOR(Vec, Load(from + i), private, to + i);
}

INLINE void $Stage(global const $Arguments* args, Source input, int row, int x, int pixels,
                   float* to) {
  const Geometry g = args->geometry;
  const int channels = args->line_channels, length = args->line_length;
  const int left = x * g.stride_x - g.pad_left;
  const int span = (pixels - 1) * g.stride_x + (g.size_x - 1) * g.dilation_x + 1;
  const int before = min(max(-left, 0), span), end = min(max(g.in_width - left, before), span);
  const int image = row / g.out_height, top = row % g.out_height * g.stride_y - g.pad_top;
  for (int ky = 0; ky < g.size_y; ++ky) {
    const int y = top + ky * g.dilation_y;
    const int inside = (uint)y < (uint)g.in_height ? end : before;
    for (int plane = 0; plane < args->planes; ++plane, to += length) {
      const long line = (long)(image * args->planes + plane) * g.in_height + y;
      $StageZeros(to, before * channels);
      $StageRun(input + (line * g.in_width + left + before) * channels, to + before * channels,
                (inside - before) * channels);
      $StageZeros(to + inside * channels, (span - inside) * channels);
    }
  }
}

INLINE void $ComputePixels(const float* stage, global const int* offsets, int length, Weights panel,
                           const int width, Panel channels, long pixel, int pixels,
                           const Destination* to) {
  for (int i = 0; i < pixels; i += ROWS, stage += ROWS * PIXEL_STEP) {
    Vec sums[ROWS * VECS];
    $StartFrom(sums, ROWS, width, panel);
    Weights weights = panel + VECS;
    NO_UNROLL for (size_t k = 0; k < (size_t)length; ++k, weights += VECS) {
      const float* first = stage + offsets[k];
      Vec w[VECS];
      FOR_VECTORS(v, width) w[v] = weights[v];
      UNROLL for (int r = 0; r < ROWS; ++r) {
        const Vec x = (Vec)(first[r * PIXEL_STEP]);
        FOR_VECTORS(v, width) sums[r * width + v] += x * w[v];
      }
    }
    $Finish(sums, ROWS, width, pixels - i, pixel + i, channels, to);
  }
}

STEP $Run(global const $Arguments* args, Buffers buffers, int first_unit, int end_unit) {
  float stage[STAGE_FLOATS + LANES] __attribute__((aligned(64)));
  const Destination to = DestinationOf(&args->layer, buffers);
  global const int* offsets = (global const int*)(args + 1);
  const int length =
      args->geometry.size_y * args->geometry.size_x * args->planes * args->line_channels;
  const int out_width = args->geometry.out_width, panels = args->panels;
  for (int row = first_unit; row < end_unit; ++row) {
    for (int x = 0; x < out_width; x += args->stretch) {
      const int pixels = min(args->stretch, out_width - x);
      // Stages whole tiles, so that no sum reads a stale denormal.
      $Stage(args, Input(buffers, args->layer.input), row, x, (pixels + ROWS - 1) / ROWS * ROWS,
             stage);
      for (int panel = 0; panel < panels; ++panel) {
        Weights weights = Packed(buffers, args->layer.weights) + panel * (1 + length) * VECS;
        const bool is_narrow = LAST_VECS != VECS && panel == panels - 1;
        const Panel channels =
            PanelOf(0, args->layer.channels, panel * VECS, is_narrow ? LAST_VECS : VECS);
        const long pixel = (long)row * out_width + x;
        if (is_narrow) {
          $ComputePixels(stage, offsets, length, weights, LAST_VECS, channels, pixel, pixels, &to);
        } else {
          $ComputePixels(stage, offsets, length, weights, VECS, channels, pixel, pixels, &to);
        }
      }
    }
  }
}
