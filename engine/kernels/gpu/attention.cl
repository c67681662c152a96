// Attention with an online softmax and no local memory. A result is a query of one head, and a
// member is a key.

#include "gpu/fold.cl"
#include "gpu/heads.cl"

typedef struct {
  Fold fold;
  Attention op;
} Arguments;

// Merges terms that have their own maximum and total. Returns the factors for the old and new sums.
INLINE float2 Merge(float* peak, float* total, float other_peak, float other_total) {
  const float higher = other_peak > *peak ? other_peak : *peak;
  const float2 factors = exp((float2)(*peak, other_peak) - Baseline(higher).s0);
  *peak = higher;
  *total = *total * factors.x + other_total * factors.y;
  return factors;
}

kernel void run(STEP, BUFFER(scratch), HEAD_PARAMETERS) {
  const int unit = UNIT;
  if (unit >= end_unit) return;
  global const Arguments* args = ARGUMENTS;
  global const Attention* op = &args->op;
  const int matrix = ResultOf(&args->fold, unit) / op->queries;
  const int row = ResultOf(&args->fold, unit) % op->queries;
  MATRICES;
  Vec sums[VALUE_SLICES];
  UNROLL for (int s = 0; s < VALUE_SLICES; ++s) sums[s] = 0;
  float peak = -INFINITY, total = 0;
  FOR_MEMBERS(i) {
    Vec products = 0;
    UNROLL for (int s = 0; s < DEPTH_SLICES; ++s) products += QUERY(row, s) * KEY(i, s);
    const float term = MASK(row, i);
    const float2 factors = Merge(&peak, &total, MASKED(SumOfLanes(products) * op->scale, term), 1);
    UNROLL for (int s = 0; s < VALUE_SLICES; ++s) sums[s] =
        sums[s] * factors.x + VALUE(i, s) * factors.y;
  }
  FOR_PARTS(i) {
    global const Vec* earlier = EARLIER(Vec, i, VALUE_SLICES + 1);
    const float2 factors = Merge(&peak, &total, earlier[VALUE_SLICES].x, earlier[VALUE_SLICES].y);
    UNROLL for (int s = 0; s < VALUE_SLICES; ++s) sums[s] =
        sums[s] * factors.x + earlier[s] * factors.y;
  }
  if (args->fold.parts > 1) {
    UNROLL for (int s = 0; s < VALUE_SLICES; ++s) LATER(Vec, VALUE_SLICES + 1)[s] = sums[s];
    LATER(Vec, VALUE_SLICES + 1)[VALUE_SLICES] = (Vec)(peak, total, 0.0f, 0.0f);
    return;
  }
  UNROLL for (int s = 0; s < VALUE_SLICES; ++s) WRITE_RESULT(Result(sums[s], total), row, s);
}
