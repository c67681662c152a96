// Reduces some axes with FUNCTION, whose identity is NEUTRAL. The input's axes come in two lists,
// kept and reduced, each with the input's strides. Vectors run along the axis with stride 1, which
// is the last of one of the lists.

typedef struct {
  TensorRef input, output;
  Axes kept_sizes, kept_strides, reduced_sizes, reduced_strides;
  int count, divisor, last_is_kept;
} $Arguments;

#define MOST_VECTORS 32

INLINE Number $Fold(Number a, Number b) { return FUNCTION; }

INLINE void $FoldInto(Number* total, Number* lost, Number value) {
#if IS_SUM && !IS_INTEGER
  // Kahan summation keeps a long sum accurate.
  const Vec corrected = value - *lost;
  const Vec next = *total + corrected;
  *lost = fabs(next) < INFINITY ? (next - *total) - corrected : (Vec)(0);
  *total = next;
#else
  *total = $Fold(*total, value);
#endif
}

// Where the last axis is kept, neighbouring vectors go together, so that memory is read in order.
INLINE void $FoldColumns(global const $Arguments* args, View input, View output, int position,
                         int columns) {
  const int run_length = args->reduced_sizes[LAST_AXIS];
  const long run_stride = args->reduced_strides[LAST_AXIS];
  const int first = StridedPosition(position, args->kept_sizes, args->kept_strides);
  const int vectors = (columns + LANES - 1) / LANES;
  Number totals[MOST_VECTORS], lost[MOST_VECTORS];
  NO_UNROLL for (int v = 0; v < vectors; ++v) totals[v] = NEUTRAL, lost[v] = 0;
  for (int done = 0; done < args->count; done += run_length) {
    const int start = first + StridedPosition(done, args->reduced_sizes, args->reduced_strides);
    for (int i = 0; i < run_length; i += 16) {
      const int rows = min(16, run_length - i);
      NO_UNROLL for (int v = 0; v < vectors; ++v) {
        long at = start + i * run_stride + v * LANES;
        Number part = NEUTRAL;
        NO_UNROLL for (int row = 0; row < rows; ++row, at += run_stride) part =
            $Fold(part, LoadNumbers(input, at, TYPE_0));
        $FoldInto(totals + v, lost + v, part);
      }
    }
  }
  NO_UNROLL for (int v = 0; v < vectors; ++v) {
    StoreNumbers(totals[v] / (SCALAR)args->divisor, output, position + v * LANES,
                 columns - v * LANES, OUT_TYPE);
  }
}

INLINE void $FoldRuns(global const $Arguments* args, View input, View output, int position) {
  const int run_length = args->reduced_sizes[LAST_AXIS];
#if IS_INTEGER
  const Integers lane = CONVERT(long)(LaneNumbers());
#else
  const Ints lane = LaneNumbers();
#endif
  const int first = StridedPosition(position, args->kept_sizes, args->kept_strides);
  Number total = NEUTRAL, lost = 0;
  for (int done = 0; done < args->count; done += run_length) {
    const int start = first + StridedPosition(done, args->reduced_sizes, args->reduced_strides);
    for (int i = 0; i < run_length;) {
      Number part = NEUTRAL;
      NO_UNROLL for (const int stop = min(i + 64 * LANES, run_length); i < stop; i += LANES) {
        const Number value = LoadNumbers(input, start + i, TYPE_0);
        part = $Fold(part, lane < run_length - i ? value : (Number)(NEUTRAL));
      }
      $FoldInto(&total, &lost, part);
    }
  }
  const Number lanes = total;
  NO_UNROLL for (int i = 1; i < LANES; ++i) total =
      $Fold(total, (Number)(((const SCALAR*)&lanes)[i]));
  StoreNumbers(total / (SCALAR)args->divisor, output, position, 1, OUT_TYPE);
}

// A unit is one vector of outputs if the input's last axis is kept, else one output.
STEP $Run(global const $Arguments* args, Buffers buffers, int unit, int end_unit) {
  const View input = ViewOf(buffers, args->input), output = ViewOf(buffers, args->output);
  if (!args->last_is_kept) {
    for (; unit < end_unit; ++unit) $FoldRuns(args, input, output, unit);
    return;
  }
  const int width = args->kept_sizes[LAST_AXIS], vectors = (width + LANES - 1) / LANES;
  while (unit < end_unit) {
    const int column = unit % vectors * LANES;
    const int count = min(min(end_unit - unit, vectors - unit % vectors), MOST_VECTORS);
    $FoldColumns(args, input, output, unit / vectors * width + column,
                 min(count * LANES, width - column));
    unit += count;
  }
}
