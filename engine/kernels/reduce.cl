// The mean over some axes. The input's axes come in two lists, kept and reduced, each with the
// input's strides. The last of either list is the one with stride 1, and vectors run along it.

// Carries what each addition rounds away, so that a long sum stays accurate.
INLINE void AddCompensated(Vec* sum, Vec* lost, Vec value) {
  const Vec corrected = value - *lost;
  const Vec next = *sum + corrected;
  *lost = fabs(next) < INFINITY ? (next - *sum) - corrected : (Vec)(0);
  *sum = next;
}

// A unit is one vector of outputs if the input's last axis is kept, else one output.
KERNEL run(INPUT(input), OUTPUT(output), int8 kept_sizes, int8 kept_strides, int8 reduced_sizes, int8 reduced_strides, int count, int last_is_kept, int units, int units_per_work_item) {
  const int width = last_is_kept ? kept_sizes.s7 : 1;
  const int vectors = (width + LANES - 1) / LANES;
  const int run_length = reduced_sizes.s7;
  const int end = EndUnit(units_per_work_item, units);
  for (int unit = FirstUnit(units_per_work_item); unit < end; ++unit) {
    const int column = unit % vectors * LANES;
    const int position = unit / vectors * width + column;
    Source first = VIEW(input) + StridedPosition(position, kept_sizes, kept_strides);
    Vec sum = 0;
    Vec lost = 0;
    for (int done = 0; done < count; done += run_length) {
      Source source = first + StridedPosition(done, reduced_sizes, reduced_strides);
      const int step = last_is_kept ? 1 : LANES;
      for (int i = 0; i < run_length;) {
        Vec part = 0;
        for (const int stop = min(i + 64 * step, run_length); i < stop; i += step) {
          part += last_is_kept ? Load(source + i * reduced_strides.s7) : KeepLanes(Load(source + i), run_length - i, 0);
        }
        AddCompensated(&sum, &lost, part);
      }
    }
    if (!last_is_kept) sum = SumOfLanes(sum);
    StoreUpTo(sum / (float)count, VIEW(output) + position, width - column);
  }
}
