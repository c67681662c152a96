// A unit is a slice of a point's channels.

#include "ops/grid_sample.cl"

kernel void run(STEP, INPUT(input), INPUT(points), OUTPUT(output)) {
  if (UNIT >= end_unit) return;
  global const Arguments* args = ARGUMENTS;
  const Cell cell = CellOf(UNIT, args->item_points, args->channels);
  const int item = cell.row, point = cell.column;
  VIEW(input);
  VIEW(points);
  VIEW(output);
  int offsets[AXES][TAPS];
  float weights[AXES][TAPS];
  int stride = args->channels;
  UNROLL for (int axis = 0; axis < AXES; ++axis) {
    const int size = args->sizes[LAST_AXIS - axis];
    const Spot spot = SpotAt(points, item * args->points_item_stride + point * AXES + axis);
    $FindTaps(ReadFloats(PASS(points), spot, 1, TYPE_1).s0, size, stride, offsets[axis],
              weights[axis]);
    stride *= size;
  }
  const int first =
      item * args->input_item_stride + point / args->image_points * stride + cell.channel;
  Vec sum = 0;
  NO_UNROLL for (int corner = 0; corner < CORNERS; ++corner) {
    float weight;
    const int at = $CornerAt(offsets, weights, corner, &weight);
    if (at >= 0)
      sum += ReadFloats(PASS(input), SpotAt(input, first + at), cell.room, TYPE_0) * weight;
  }
  const int at = (item * args->item_points + point) * args->channels + cell.channel;
  WriteFloats(sum, PASS(output), SpotAt(output, at), cell.room, OUT_TYPE);
}
