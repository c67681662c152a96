#include "ops/quantization_parameters.cl"

STEP $Run(global const $Arguments* args, Buffers buffers, int unit, int end_unit) {
  Sink scales = Output(buffers, args->scales), zero_points = Output(buffers, args->zero_points);
  const int length = args->length;
  for (; unit < end_unit; ++unit) {
    if (args->stage != $kScan) {
      $Merge(args, unit, scales, zero_points);
      continue;
    }
    Source line = Input(buffers, args->input) + (long)unit * length;
    Vec least = 0, most = 0, poison = 0;
    int i = 0;
    NO_UNROLL for (; i + 4 * LANES <= length; i += 4 * LANES) {
      const Vec a = Load(line + i), b = Load(line + i + LANES);
      const Vec c = Load(line + i + 2 * LANES), d = Load(line + i + 3 * LANES);
      least = Min(least, Min(Min(a, b), Min(c, d)));
      most = Max(most, Max(Max(a, b), Max(c, d)));
      poison += (a * 0 + b * 0) + (c * 0 + d * 0);
    }
    NO_UNROLL for (; i < length; i += LANES) {
      const Vec a = KeepLanes(Load(line + i), length - i, 0);
      least = Min(least, a), most = Max(most, a), poison += a * 0;
    }
    $FinishLine(least, most, poison, scales + unit, zero_points + unit);
  }
}
