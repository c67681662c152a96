// The maximum (IS_MAX), its position (IS_POSITION) or the mean of each window. With IN_INTEGERS it
// pools the stored 8-bit values, and the bounds are quantized levels. A result is a slice of a
// pixel, and a member is a tap inside the image.

#include "gpu/fold.cl"

typedef struct {
  Fold fold;
  TensorRef input, output;
  Geometry geometry;
  int pad_bottom, pad_right, channels;
  float low, high;
} Arguments;

// A NaN wins only as the first member, as in the reference.
INLINE void Merge(Number* total, Ints* best, Number value, Ints position, bool is_first) {
  if (!IS_MAX && !IS_POSITION) {
    *total += value;
    return;
  }
  const Ints wins =
      is_first ? (Ints)(-1) : (value > *total) | ((value == *total) & (position < *best));
  *total = wins ? value : *total;
  if (IS_POSITION) *best = wins ? position : *best;
}

kernel void run(STEP, BUFFER(scratch), INPUT(input), OUTPUT(output)) {
  const int unit = UNIT;
  if (unit >= end_unit) return;
  global const Arguments* args = ARGUMENTS;
  const Geometry geometry = args->geometry, *g = &geometry;
  const Cell cell = CellOf(ResultOf(&args->fold, unit), g->out_width, args->channels);
  const int top = cell.row % g->out_height * g->stride_y - g->pad_top;
  const int left = cell.column * g->stride_x - g->pad_left;
  const int above = TapsBefore(0, top, g->size_y, g->dilation_y);
  const int beside = TapsBefore(0, left, g->size_x, g->dilation_x);
  const int columns = TapsBefore(g->in_width, left, g->size_x, g->dilation_x) - beside;
  const int taps = (TapsBefore(g->in_height, top, g->size_y, g->dilation_y) - above) * columns;
  const int first_row = cell.row / g->out_height * g->in_height;
  PIXEL_VIEW(input, args->input, g->in_width, args->channels);

#if IN_INTEGERS
  Ints total = IS_MAX ? INT_MIN : 0;
#else
  Vec total = IS_MAX || IS_POSITION ? -INFINITY : 0;
#endif
  Ints best = IS_POSITION ? INT_MAX : 0;
  FOR_MEMBERS(i) {
    if (i >= taps) break;
    const int y = top + (above + i / columns) * g->dilation_y;
    const int x = left + (beside + i % columns) * g->dilation_x;
    const Spot spot = SpotOf(input, first_row + y, x, cell.channel);
    Merge(&total, &best, ReadNumbers(PASS(input), spot, cell.room, TYPE_0), y * g->in_width + x,
          i == 0);
  }
  FOR_PARTS(i) Merge(&total, &best, EARLIER(Number, i, 2)[0], EARLIER(Ints, i, 2)[1], i == 0);
  if (args->fold.parts > 1) {
    LATER(Number, 2)[0] = total, LATER(Ints, 2)[1] = best;
    return;
  }

  PIXEL_VIEW(output, args->output, g->out_width, args->channels);
  const Spot spot = SpotOf(output, cell.row, cell.column, cell.channel);
#if IS_POSITION
  WriteIntegers(taps > 0 ? best : (Ints)(0), PASS(output), spot, cell.room, OUT_TYPE);
#else
  const int divisor =
      max(1, COUNTS_MARGINS
                 ? TapsBefore(g->in_height + args->pad_bottom, top, g->size_y, g->dilation_y) *
                       TapsBefore(g->in_width + args->pad_right, left, g->size_x, g->dilation_x)
                 : taps);
#if IN_INTEGERS
  if (IS_MAX && taps == 0) total = input.zero_point;
  if (!IS_MAX) {
    total += (divisor - taps) * input.zero_point;
    total = (total + (total > 0 ? (Ints)(divisor / 2) : (Ints)(-divisor / 2))) / divisor;
  }
  total = ClampLevels(total - output.zero_point, args->low, args->high, output.zero_point);
#else
  total = Clamp(taps == 0 ? (Vec)(0)
                : IS_MAX  ? total
                          : total / (float)divisor,
                args->low, args->high);
#endif
  WriteNumbers(total, PASS(output), spot, cell.room, OUT_TYPE);
#endif
}
