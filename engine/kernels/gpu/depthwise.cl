// One output channel for each input channel. A unit is a slice of ROWS neighbouring pixels, which
// share their loads if there are several: then the window is SIZE_X wide, with STRIDE_X and no
// dilation. The weights are [tap][slice].

#include "gpu/layer.cl"

typedef struct {
  Layer layer;
  Geometry geometry;
} Arguments;

#if IN_FP16
#define WIDENED convert_float4
#else
#define WIDENED
#endif

kernel void run(STEP, LAYER_PARAMETERS) {
  if (UNIT >= end_unit) return;
  global const Arguments* args = ARGUMENTS;
  const Geometry geometry = args->geometry, *g = &geometry;
  const int channels = args->layer.channels, slices = Slices(channels), width = g->in_width;
  const Cell cell = CellOf(UNIT, (g->out_width + ROWS - 1) / ROWS, channels);
  const int slice = cell.channel / 4, column = cell.column * ROWS;
  const int top = cell.row % g->out_height * g->stride_y - g->pad_top;
  const int left = column * g->stride_x - g->pad_left;
  const int first_row = cell.row / g->out_height * g->in_height;
  PIXEL_VIEW(input, args->layer.input, width, channels);
  global const char* header = weights_data + args->layer.weights.offset;
  global const char* weights = header + slices * HEADER_VECTORS * 16;
#define PIXEL(x)                                                                           \
  ((uint)(x) < (uint)width                                                                 \
       ? ReadFactor(PASS(input), SpotOf(input, first_row + y, x, cell.channel), cell.room) \
       : (Factor)(0))
#define WEIGHT(tap_x) WeightAt(weights, (tap_y * g->size_x + (tap_x)) * slices + slice)

  Number sums[ROWS];
  UNROLL for (int r = 0; r < ROWS; ++r) sums[r] = 0;
  NO_UNROLL for (int tap_y = 0; tap_y < g->size_y; ++tap_y) {
    const int y = top + tap_y * g->dilation_y;
    if ((uint)y >= (uint)g->in_height) continue;
#if ROWS == 1
    NO_UNROLL for (int tap_x = 0; tap_x < g->size_x; ++tap_x) sums[0] +=
        WIDENED(PIXEL(left + tap_x * g->dilation_x) * WEIGHT(tap_x));
#else
#define SPAN ((ROWS - 1) * STRIDE_X + SIZE_X)
    Factor line[SPAN], taps[SIZE_X];
    UNROLL for (int i = 0; i < SPAN; ++i) line[i] = PIXEL(left + i);
    UNROLL for (int i = 0; i < SIZE_X; ++i) taps[i] = WEIGHT(i);
    UNROLL for (int r = 0; r < ROWS; ++r) {
      Factor part = line[r * STRIDE_X] * taps[0];
      UNROLL for (int i = 1; i < SIZE_X; ++i) part += line[r * STRIDE_X + i] * taps[i];
      sums[r] += WIDENED(part);
    }
#endif
  }

  OUTPUT_VIEWS(g->out_width);
  NO_UNROLL for (int r = 0; r < min(ROWS, g->out_width - column); ++r) {
    Finish(sums[0], &args->layer, header, slice, PASS(residual), PASS(output), cell.row, column + r,
           cell.channel, cell.room);
    UNROLL for (int next = 1; next < ROWS; ++next) sums[next - 1] = sums[next];
  }
}
