// Softmax in one launch, for lines of a known and moderate length.

#include "gpu/lines.cl"

typedef struct {
  TensorRef input, output;
  int length;
  float beta;
} Arguments;

TEAM_KERNEL void run(STEP, INPUT(input), OUTPUT(output)) {
  DECLARE_EXCHANGE;
  global const Arguments* args = ARGUMENTS;
  const int length = args->length;
  VIEW(input);
  VIEW(output);
  Vec peaks = -INFINITY, sums = 0;
  FOR_SLICES(i) peaks = Max(peaks, KeepLanes(READ_SLICE(i), Room(length - i), -INFINITY));
  const float peak = OverTeam(MaxOfLanes(peaks), exchange, true);
#define POWERS(i) exp((READ_SLICE(i) - peak) * args->beta)
  FOR_SLICES(i) sums += KeepLanes(POWERS(i), Room(length - i), 0);
  const float sum = OverTeam(SumOfLanes(sums), exchange, false);
  FOR_SLICES(i) WRITE_SLICE(POWERS(i) / sum, i);
}
