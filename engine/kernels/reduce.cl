// The mean over some axes. The input's axes come in two lists, kept and reduced, each with the
// input's strides. The last of either list is the one with stride 1, and vectors run along it.

typedef struct {
  TensorRef input, output;
  Axes kept_sizes, kept_strides, reduced_sizes, reduced_strides;
  int count, last_is_kept;
} $Arguments;

// Carries what each addition rounds away, so that a long sum stays accurate.
INLINE void $AddCompensated(Vec* sum, Vec* lost, Vec value) {
  const Vec corrected = value - *lost;
  const Vec next = *sum + corrected;
  *lost = fabs(next) < INFINITY ? (next - *sum) - corrected : (Vec)(0);
  *sum = next;
}

// A unit is one vector of outputs if the input's last axis is kept, else one output.
STEP $Run(global const $Arguments* args, Buffers buffers, int first_unit, int end_unit) {
  const bool last_is_kept = args->last_is_kept;
  const int count = args->count;
  const int width = last_is_kept ? args->kept_sizes[LAST_AXIS] : 1;
  const int vectors = (width + LANES - 1) / LANES;
  const int run_length = args->reduced_sizes[LAST_AXIS];
  const int run_stride = args->reduced_strides[LAST_AXIS];
  for (int unit = first_unit; unit < end_unit; ++unit) {
    const int column = unit % vectors * LANES;
    const int position = unit / vectors * width + column;
    Source first = Input(buffers, args->input) +
                   StridedPosition(position, args->kept_sizes, args->kept_strides);
    Vec sum = 0;
    Vec lost = 0;
    for (int done = 0; done < count; done += run_length) {
      Source source = first + StridedPosition(done, args->reduced_sizes, args->reduced_strides);
      const int step = last_is_kept ? 1 : LANES;
      for (int i = 0; i < run_length;) {
        Vec part = 0;
        for (const int stop = min(i + 64 * step, run_length); i < stop; i += step) {
          part += last_is_kept ? Load(source + i * run_stride)
                               : KeepLanes(Load(source + i), run_length - i, 0);
        }
        $AddCompensated(&sum, &lost, part);
      }
    }
    if (!last_is_kept) sum = SumOfLanes(sum);
    StoreUpTo(sum / (float)count, Output(buffers, args->output) + position, width - column);
  }
}
