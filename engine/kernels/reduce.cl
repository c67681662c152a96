// Folds some axes with FUNCTION, for which NEUTRAL changes nothing. The input's axes come in two
// lists, kept and reduced, each with the input's strides. The last of either list is the one with
// stride 1, and vectors run along it.

typedef struct {
  TensorRef input, output;
  Axes kept_sizes, kept_strides, reduced_sizes, reduced_strides;
  int count, divisor, last_is_kept;
} $Arguments;

INLINE Number $Fold(Number a, Number b) { return FUNCTION; }

INLINE void $FoldInto(Number* total, Number* lost, Number value) {
#if IS_SUM && !IS_WHOLE
  // Carries what each addition rounds away, so that a long sum stays accurate.
  const Vec corrected = value - *lost;
  const Vec next = *total + corrected;
  *lost = fabs(next) < INFINITY ? (next - *total) - corrected : (Vec)(0);
  *total = next;
#else
  *total = $Fold(*total, value);
#endif
}

// A unit is one vector of outputs if the input's last axis is kept, else one output.
STEP $Run(global const $Arguments* args, Buffers buffers, int first_unit, int end_unit) {
  const View input = ViewOf(buffers, args->input), output = ViewOf(buffers, args->output);
  const bool last_is_kept = args->last_is_kept;
  const int width = last_is_kept ? args->kept_sizes[LAST_AXIS] : 1;
  const int vectors = (width + LANES - 1) / LANES;
  const int run_length = args->reduced_sizes[LAST_AXIS];
  const int run_stride = args->reduced_strides[LAST_AXIS];
  const int step = last_is_kept ? 1 : LANES;
#if IS_WHOLE
  const Wholes lane = CONVERT(long)(LaneNumbers());
#else
  const Ints lane = LaneNumbers();
#endif
  for (int unit = first_unit; unit < end_unit; ++unit) {
    const int column = unit % vectors * LANES;
    const int position = unit / vectors * width + column;
    const int first = StridedPosition(position, args->kept_sizes, args->kept_strides);
    Number total = NEUTRAL, lost = 0;
    for (int done = 0; done < args->count; done += run_length) {
      const int start = first + StridedPosition(done, args->reduced_sizes, args->reduced_strides);
      for (int i = 0; i < run_length;) {
        Number part = NEUTRAL;
        NO_UNROLL for (const int stop = min(i + 64 * step, run_length); i < stop; i += step) {
          const Number value = LoadNumbers(input, start + i * run_stride, TYPE_0);
          part = $Fold(part,
                       lane < (last_is_kept ? LANES : run_length - i) ? value : (Number)(NEUTRAL));
        }
        $FoldInto(&total, &lost, part);
      }
    }
    if (!last_is_kept) {
      const Number lanes = total;
      NO_UNROLL for (int i = 1; i < LANES; ++i) total =
          $Fold(total, (Number)(((const SCALAR*)&lanes)[i]));
    }
    StoreNumbers(total / (SCALAR)args->divisor, output, position, width - column, OUT_TYPE);
  }
}
