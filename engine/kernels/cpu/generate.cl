// Writes one run of evenly spaced numbers for each item. A unit is a vector of them.

typedef struct {
  TensorRef output;
  int item_stride, offset, count;
  int start[2], step[2];  // A long in two words, or a float in the first.
} $Arguments;

STEP $Run(global const $Arguments* args, Buffers buffers, int first_unit, int end_unit) {
  const int vectors = (args->count + LANES - 1) / LANES;
  for (int unit = first_unit; unit < end_unit; ++unit) {
    const int first = unit % vectors * LANES;
#if IS_INTEGER
    const Integers value =
        upsample(args->start[1], (uint)args->start[0]) +
        upsample(args->step[1], (uint)args->step[0]) * CONVERT(long)(first + LaneNumbers());
#else
    const Vec value =
        as_float(args->start[0]) + as_float(args->step[0]) * CONVERT(float)(first + LaneNumbers());
#endif
    StoreNumbers(value, ViewOf(buffers, args->output),
                 unit / vectors * args->item_stride + args->offset + first, args->count - first,
                 OUT_TYPE);
  }
}
