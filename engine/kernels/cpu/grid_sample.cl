// A unit is a point.

#include "ops/grid_sample.cl"

STEP $Run(global const $Arguments* args, Buffers buffers, int first_unit, int end_unit) {
  const View input = ViewOf(buffers, args->input), points = ViewOf(buffers, args->points),
             output = ViewOf(buffers, args->output);
  const int channels = args->channels;
  for (int unit = first_unit; unit < end_unit; ++unit) {
    const int item = unit / args->item_points, point = unit % args->item_points;
    int offsets[AXES][TAPS];
    float weights[AXES][TAPS];
    int stride = channels;
    UNROLL for (int axis = 0; axis < AXES; ++axis) {
      const int size = args->sizes[LAST_AXIS - axis];
      const int at = item * args->points_item_stride + point * AXES + axis;
      $FindTaps(LoadFloats(points, at, TYPE_1).s0, size, stride, offsets[axis], weights[axis]);
      stride *= size;
    }
    const int image = item * args->input_item_stride + point / args->image_points * stride;
    NO_UNROLL for (int channel = 0; channel < channels; channel += LANES) {
      Vec sum = 0;
      NO_UNROLL for (int corner = 0; corner < CORNERS; ++corner) {
        float weight;
        const int at = $CornerAt(offsets, weights, corner, &weight);
        if (at >= 0) sum += LoadFloats(input, image + channel + at, TYPE_0) * weight;
      }
      StoreFloats(sum, output, unit * channels + channel, channels - channel, OUT_TYPE);
    }
  }
}
