// NEAREST or bilinear resizing. A unit is a row of the output, counted through all images.

typedef struct {
  float offset, scale, shift;
} $AxisMap;

typedef struct {
  TensorRef input, output;
  int in_height, in_width, out_height, out_width, channels, align_corners;
  $AxisMap map_y, map_x;
} $Arguments;

// The two pixels around an output pixel along one axis, and how far it is towards the second.
typedef struct {
  int first, second;
  float weight;
} $Neighbours;

INLINE $Neighbours $Locate(const $Arguments* args, int position, $AxisMap map, int size) {
  // Apart, so that the product is rounded as in the reference.
  const float scaled = (position + map.offset) * map.scale;
  const float centre = scaled - map.shift;
  const float below = floor(centre);
  const int first = (int)below + (NEAREST && args->align_corners && centre - below >= 0.5f);
  const $Neighbours found = {clamp(first, 0, size - 1),
                             clamp(first + (centre > below), 0, size - 1), centre - below};
  return found;
}

STEP $Run(global const $Arguments* arguments, Buffers buffers, int first_unit, int end_unit) {
  const $Arguments args = *arguments;
  const View input = ViewOf(buffers, args.input), output = ViewOf(buffers, args.output);
  for (int row = first_unit; row < end_unit; ++row) {
    const $Neighbours y = $Locate(&args, row % args.out_height, args.map_y, args.in_height);
    const int upper = (row / args.out_height * args.in_height + y.first) * args.in_width;
    const int lower = upper + (y.second - y.first) * args.in_width;
    NO_UNROLL for (int column = 0; column < args.out_width; ++column) {
      const $Neighbours x = $Locate(&args, column, args.map_x, args.in_width);
      NO_UNROLL for (int channel = 0; channel < args.channels; channel += LANES) {
#define AT(pixel) LoadNumbers(input, (pixel)*args.channels + channel, TYPE_0)
        Number value = AT(upper + x.first);
#if !NEAREST
        Number below = AT(lower + x.first);
        value += (AT(upper + x.second) - value) * x.weight;
        below += (AT(lower + x.second) - below) * x.weight;
        value += (below - value) * y.weight;
#endif
        StoreNumbers(value, output, (row * args.out_width + column) * args.channels + channel,
                     args.channels - channel, OUT_TYPE);
      }
    }
  }
}
