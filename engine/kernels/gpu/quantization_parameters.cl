#include "ops/quantization_parameters.cl"

kernel void run(STEP, INPUT(input), OUTPUT(scales), OUTPUT(zero_points)) {
  const int unit = UNIT;
  if (unit >= end_unit) return;
  global const Arguments* args = ARGUMENTS;
  VIEW(input);
  VIEW(scales);
  VIEW(zero_points);
  if (args->stage != kScan) {
    Merge(args, unit, (global float*)scales.data, (global float*)zero_points.data);
    return;
  }
  const int length = args->length;
  Vec least = 0, most = 0, poison = 0;
  UNROLL_BY(4) for (int i = 0; i < length; i += 4) {
    const Vec a = ReadFloats(input, (Spot)(unit * length + i, 0), Room(length - i), FP32);
    least = Min(least, a), most = Max(most, a), poison += a * 0;
  }
  FinishLine(least, most, poison, (global float*)scales.data + unit,
             (global float*)zero_points.data + unit);
}
