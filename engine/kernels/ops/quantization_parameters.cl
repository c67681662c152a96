// The scale and zero point of dynamic quantization, for each line of `length` elements. Without
// PER_ROW, an item's `lines` all get those of the whole item. Until then, `scales` holds the least
// values and `zero_points` the largest, or NaN.

typedef struct {
  TensorRef input, scales, zero_points;
  int stage, length, lines;
  int spacing, group;  // A stage merges `group` ranges that are `spacing` lines apart.
} $Arguments;

enum { $kScan, $kMerge, $kFinish, $kSpread };

INLINE float2 $Parameters(float least, float most) {
  float scale = Quotient((Vec)(most - least), (Vec)(255)).s0;
  if (scale < FLT_MIN) scale = 1;
  return (float2)(scale, rint(0 - Quotient((Vec)(least), (Vec)(scale)).s0));
}

// `poison` is the sum of the values times 0.
INLINE void $FinishLine(Vec least, Vec most, Vec poison, global float* scale,
                        global float* zero_point) {
  float2 result = (float2)(-LargestLane(-least), LargestLane(most) + SumOfLanes(poison));
  if (PER_ROW) result = $Parameters(result.x, result.y);
  *scale = result.x, *zero_point = result.y;
}

// The stages after the scan.
INLINE void $Merge(global const $Arguments* args, int unit, global float* scales,
                   global float* zero_points) {
  const int lines = args->lines, spacing = args->spacing;
  if (args->stage == $kSpread) {
    const int first = unit / lines * lines;
    if (unit != first) scales[unit] = scales[first], zero_points[unit] = zero_points[first];
    return;
  }
  const int reach = args->stage == $kMerge ? spacing * args->group : lines;
  const int groups = (lines - 1) / reach + 1;
  const int first = unit / groups * lines + unit % groups * reach;
  const int end = min(first + reach, (unit / groups + 1) * lines);
  float2 range = 0;
  for (int line = first; line < end; line += spacing) {
    if (scales[line] < range.x) range.x = scales[line];
    if (zero_points[line] > range.y || zero_points[line] != zero_points[line])
      range.y = zero_points[line];
  }
  if (args->stage == $kFinish) range = $Parameters(range.x, range.y);
  for (int line = first; line < end; line += spacing)
    scales[line] = range.x, zero_points[line] = range.y;
}
