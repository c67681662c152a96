// Adds up, for each output pixel, the patches that cover it. The geometry is that of the
// convolution from the output back to the patches. A result is a slice of a pixel, and a member is
// a patch that may reach it.

#include "gpu/fold.cl"

typedef struct {
  Fold fold;
  TensorRef patches, bias, output;
  Geometry back;
  int bias_item_stride, item_rows, channels;
  float low, high;
  int reach_x;  // The members in a row.
} Arguments;

kernel void run(STEP, BUFFER(scratch), INPUT(patches), INPUT(bias), OUTPUT(output)) {
  const int unit = UNIT;
  if (unit >= end_unit) return;
  global const Arguments* args = ARGUMENTS;
  const Geometry geometry = args->back, *g = &geometry;
  const int channels = args->channels;
  const Cell cell = CellOf(ResultOf(&args->fold, unit), g->in_width, channels);
  const int y = cell.row % g->in_height + g->pad_top, x = cell.column + g->pad_left;
  const int last_row = y < 0 ? -1 : min(y / g->stride_y, g->out_height - 1);
  const int last_column = x < 0 ? -1 : min(x / g->stride_x, g->out_width - 1);
  const int first_row = cell.row / g->in_height * g->out_height;
  PIXEL_VIEW(patches, args->patches, g->out_width, g->size_y * g->size_x * channels);
  Vec sum = 0;
  FOR_MEMBERS(i) {
    const int row = last_row - i / args->reach_x, column = last_column - i % args->reach_x;
    const int down = y - row * g->stride_y, across = x - column * g->stride_x;
    const int tap_y = down / g->dilation_y, tap_x = across / g->dilation_x;
    if (row < 0 || column < 0 || tap_y >= g->size_y || tap_x >= g->size_x ||
        tap_y * g->dilation_y != down || tap_x * g->dilation_x != across)
      continue;
    const int channel = (tap_y * g->size_x + tap_x) * channels + cell.channel;
    sum += ReadFloats(PASS(patches), SpotOf(patches, first_row + row, column, channel), cell.room,
                      TYPE_0);
  }
  FINISH_SUMS(Vec, &sum, 1)
  VIEW(bias);
  PIXEL_VIEW(output, args->output, g->in_width, channels);
  const int at = cell.row / args->item_rows * args->bias_item_stride + cell.channel;
  sum += ReadFloats(PASS(bias), SpotAt(bias, at), cell.room, TYPE_1);
  WriteFloats(Clamp(sum, args->low, args->high), PASS(output),
              SpotOf(output, cell.row, cell.column, cell.channel), cell.room, OUT_TYPE);
}
