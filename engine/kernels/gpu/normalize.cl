// Softmax, its logarithm (IS_LOG) or L2 normalisation (IS_L2) along lines. A fold leaves each
// line's summary in scratch memory. In one more step, which has no parts, a unit is a slice of a
// line.

#include "gpu/fold.cl"

typedef struct {
  Fold fold;
  TensorRef input, output;
  int length;
  float beta, smallest_length;
} Arguments;

// A summary is the maximum, how often it occurs, and the sum of the others' exponentials.
// Log-softmax needs the maxima counted separately, or they would round small terms away.
#define PEAK x
#define ONES y
#define SUM z

INLINE Vec Merged(Vec a, Vec b, float beta) {
  if (IS_L2 || a.PEAK == b.PEAK) {
    a.ONES += b.ONES, a.SUM += b.SUM;
    return a;
  }
  Vec higher = b.PEAK > a.PEAK ? b : a;
  const Vec lower = b.PEAK > a.PEAK ? a : b;
  if (lower.ONES + lower.SUM != 0)
    higher.SUM += (lower.ONES + lower.SUM) * exp((lower.PEAK - higher.PEAK) * beta);
  return higher;
}

kernel void run(STEP, BUFFER(scratch), INPUT(input), OUTPUT(output)) {
  const int unit = UNIT;
  if (unit >= end_unit) return;
  global const Arguments* args = ARGUMENTS;
  const float beta = args->beta;
  VIEW(input);
  if (args->fold.parts > 0) {
    const int start = ResultOf(&args->fold, unit) * args->length;
    Vec summary = (Vec)(IS_L2 ? 0.0f : -INFINITY, 0.0f, 0.0f, 0.0f);
    FOR_MEMBERS(i) {
      const float value = ReadFloats(PASS(input), SpotAt(input, start + i), 1, TYPE_0).s0;
      const float square = IS_L2 ? value * beta * value * beta : 0;
      summary = Merged(summary, (Vec)(value, 1.0f, square, 0.0f), beta);
    }
    FOR_PARTS(i) summary = Merged(summary, *EARLIER(Vec, i, 1), beta);
    *LATER(Vec, 1) = summary;
    return;
  }
  const Cell cell = CellOf(unit, 1, args->length);
  const int at = cell.row * args->length + cell.channel;
  const Vec summary = ((global const Vec*)(scratch_data + args->fold.from))[cell.row];
  const Vec shifted =
      (ReadFloats(PASS(input), SpotAt(input, at), cell.room, TYPE_0) - summary.PEAK) * beta;
  VIEW(output);
  WriteFloats(IS_LOG  ? shifted - log1p(summary.SUM + (summary.ONES - 1))
              : IS_L2 ? shifted / fmax(sqrt(summary.SUM), args->smallest_length)
                      : exp(shifted) / (summary.SUM + summary.ONES),
              PASS(output), SpotAt(output, at), cell.room, OUT_TYPE);
}
