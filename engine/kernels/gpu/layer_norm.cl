// Layer norm, or with IS_RMS root-mean-square norm.

#include "gpu/lines.cl"

typedef struct {
  TensorRef input, scale, bias, output;
  int length;
  float epsilon;
} Arguments;

TEAM_KERNEL void run(STEP, INPUT(input), INPUT(scale), INPUT(bias), OUTPUT(output)) {
  DECLARE_EXCHANGE;
  global const Arguments* args = ARGUMENTS;
  const int length = args->length;
  VIEW(input);
  VIEW(scale);
  VIEW(bias);
  VIEW(output);
  Vec sums = 0, squares = 0;
  float mean = 0;
  if (!IS_RMS) {
    FOR_SLICES(i) sums += READ_SLICE(i);
    mean = OverTeam(SumOfLanes(sums), exchange, false) / length;
  }
  FOR_SLICES(i) {
    const Vec centred = KeepLanes(READ_SLICE(i) - mean, Room(length - i), 0);
    squares += centred * centred;
  }
  const float factor =
      rsqrt(OverTeam(SumOfLanes(squares), exchange, false) / length + args->epsilon);
  FOR_SLICES(i) {
    WRITE_SLICE((READ_SLICE(i) - mean) * factor *
                        ReadFloats(scale, (Spot)(i, 0), Room(length - i), TYPE_1) +
                    ReadFloats(bias, (Spot)(i, 0), Room(length - i), TYPE_2),
                i);
  }
}
