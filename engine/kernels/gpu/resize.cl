// Resampling by tables of taps, of which NEAREST has one for each pixel. A result is a slice of a
// pixel, and a member is a pair of taps.

#include "gpu/fold.cl"

typedef struct {
  int index;  // Negative for a pixel that is outside.
  float weight;
} Tap;

// The rows' taps follow, then the columns'.
typedef struct {
  Fold fold;
  TensorRef input, output;
  int in_height, in_width, out_height, out_width, channels;
  float outside_value;
  int row_taps, column_taps;
} Arguments;

kernel void run(STEP, BUFFER(scratch), INPUT(input), OUTPUT(output)) {
  const int unit = UNIT;
  if (unit >= end_unit) return;
  global const Arguments* args = ARGUMENTS;
  const int column_taps = args->column_taps;
  const Cell cell = CellOf(ResultOf(&args->fold, unit), args->out_width, args->channels);
  global const Tap* taps = (global const Tap*)(args + 1);
  global const Tap* down = taps + cell.row % args->out_height * args->row_taps;
  global const Tap* across = taps + args->out_height * args->row_taps + cell.column * column_taps;
  const bool is_inside = down->index >= 0 && across->index >= 0;
  const int first_row = cell.row / args->out_height * args->in_height;
  PIXEL_VIEW(input, args->input, args->in_width, args->channels);
#define AT(y, x)                                                                                  \
  ReadNumbers(PASS(input),                                                                        \
              SpotOf(input, first_row + down[y].index, across[x].index, cell.channel), cell.room, \
              TYPE_0)
  Number value = 0;
#if NEAREST
  if (is_inside) value = AT(0, 0);
#else
  FOR_MEMBERS(i) {
    const int y = i / column_taps, x = i % column_taps;
    if (is_inside) value += AT(y, x) * across[x].weight * down[y].weight;
  }
  FINISH_SUMS(Vec, &value, 1)
#endif
#if IS_INTEGER
  if (!is_inside) value = SATURATED((Vec)(args->outside_value));
#else
  if (!is_inside) value = args->outside_value;
#endif
  PIXEL_VIEW(output, args->output, args->out_width, args->channels);
  WriteNumbers(value, PASS(output), SpotOf(output, cell.row, cell.column, cell.channel), cell.room,
               OUT_TYPE);
}
