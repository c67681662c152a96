// Reads AXES axes at given points, with TAPS pixels along each: 1, 2 or 4. OUTSIDE is
// GridSample::Outside. A unit is a point.

typedef struct {
  TensorRef input, points, output;
  int input_item_stride, points_item_stride, item_points, image_points, channels;
  Axes sizes;  // The last is the width.
} $Arguments;

INLINE float $Weight(float distance) {
  if (TAPS < 4) return TAPS == 1 ? 1 : 1 - distance;
  return distance <= 1 ? (1.25f * distance - 2.25f) * distance * distance + 1
                       : -0.75f * (((distance - 5) * distance + 8) * distance - 4);
}

// The pixel that stands for `index`, or -1 for zeros.
INLINE int $Inside(int index, int size) {
  if (OUTSIDE == 0) return (uint)index < (uint)size ? index : -1;
  if (OUTSIDE == 1) return clamp(index, 0, size - 1);
  const int period = max(ALIGN_CORNERS ? 2 * size - 2 : 2 * size, 1);
  index = (index % period + period) % period;
  return index < size ? index : period - index - !ALIGN_CORNERS;
}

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
      const float shifted =
          LoadReals(points, item * args->points_item_stride + point * AXES + axis, TYPE_1).s0 + 1;
      // Apart, so that the product is rounded as in the reference.
      const float scaled = ALIGN_CORNERS ? shifted / 2 * (size - 1) : shifted * size;
      const float centre = fmin(fmax(ALIGN_CORNERS ? scaled : (scaled - 1) / 2, -0x1p29f), 0x1p29f);
      const float base = TAPS == 1 ? rint(centre) : floor(centre);
      UNROLL for (int tap = 0; tap < TAPS; ++tap) {
        const int step = tap - (TAPS - 1) / 2;
        offsets[axis][tap] = $Inside((int)base + step, size) * stride;
        weights[axis][tap] = $Weight(fabs(step - (centre - base)));
      }
      stride *= size;
    }
    const int image = item * args->input_item_stride + point / args->image_points * stride;
    NO_UNROLL for (int channel = 0; channel < channels; channel += LANES) {
      Vec sum = 0;
      NO_UNROLL for (int corner = 0; corner < TAPS * TAPS * (AXES == 3 ? TAPS : 1); ++corner) {
        int at = image + channel, rest = corner;
        float weight = 1;
        bool is_inside = true;
        UNROLL for (int axis = 0; axis < AXES; ++axis, rest /= TAPS) {
          is_inside &= offsets[axis][rest % TAPS] >= 0;
          at += offsets[axis][rest % TAPS];
          weight *= weights[axis][rest % TAPS];
        }
        if (is_inside) sum += LoadReals(input, at, TYPE_0) * weight;
      }
      StoreReals(sum, output, unit * channels + channel, channels - channel, OUT_TYPE);
    }
  }
}
