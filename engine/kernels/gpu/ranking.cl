// Indices by rank along an axis. Without TOP_K, a fold finds the one largest, or with SMALLEST the
// one smallest.
//
// TOP_K is a merge sort that keeps the `count` largest. In each step, the sorted lists of
// neighbouring runs of a line merge; a unit is an entry, and finds its place by a binary search in
// the other list.

#include "gpu/fold.cl"

typedef struct {
#if TOP_K
  TensorRef from, to;
  int run;
#else
  Fold fold;
#endif
  TensorRef input, output;
  int length, stride, count;
} Arguments;

// An integer sort key in the values' order, well-defined for NaNs too.
INLINE INTEGER Key(SOURCE(input), int at) {
  if (TYPE_0 != FP32) return ReadIntegers(PASS(input), SpotAt(input, at), 1, TYPE_0).s0;
  const int bits = ((global const int*)input.data)[at];
  return bits < 0 ? -(bits & 0x7fffffff) : bits;
}

INLINE bool Outranks(INTEGER key, int index, INTEGER other_key, int other) {
  return key == other_key ? index < other : SMALLEST ? key < other_key : key > other_key;
}

#if TOP_K

kernel void run(STEP, BUFFER(from), BUFFER(to), INPUT(input), OUTPUT(output)) {
  const int unit = UNIT;
  if (unit >= end_unit) return;
  global const Arguments* args = ARGUMENTS;
  const int length = args->length, count = args->count, run_length = args->run;
  const int kept = min(run_length, count), lists = (length + run_length - 1) / run_length;
  const int line = unit / kept / lists, list = unit / kept % lists, other_list = list ^ 1;
  if (unit % kept >= length - list * run_length) return;
  VIEW(input);
  global const int* entries =
      (global const int*)(from_data + args->from.offset) + line * lists * kept;
#define ENTRY(list, i) (run_length == 1 ? (list) : entries[(list)*kept + (i)])
  const int index = ENTRY(list, unit % kept);
  const INTEGER key = Key(PASS(input), line * length + index);
  int low = 0, high = clamp(length - other_list * run_length, 0, kept);
  while (low < high) {
    const int middle = (low + high) / 2, other = ENTRY(other_list, middle);
    if (Outranks(Key(PASS(input), line * length + other), other, key, index)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  VIEW(output);
  const int rank = unit % kept + low;
  const int at = (line * ((lists + 1) / 2) + list / 2) * min(2 * run_length, count) + rank;
  if (rank >= count) return;
  if (lists <= 2) {
    ((global int*)output.data)[at] = index;
  } else {
    ((global int*)(to_data + args->to.offset))[at] = index;
  }
}

#else

kernel void run(STEP, BUFFER(scratch), INPUT(input), OUTPUT(output)) {
  const int unit = UNIT;
  if (unit >= end_unit) return;
  global const Arguments* args = ARGUMENTS;
  const int line = ResultOf(&args->fold, unit), stride = args->stride;
  const int start = line / stride * args->length * stride + line % stride;
  VIEW(input);
  int best = -1;
  INTEGER best_key = 0;
  FOR_SHARE(i, true) {
    const int index = args->fold.is_first ? i : *EARLIER(int, i, 1);
    const INTEGER key = Key(PASS(input), start + index * stride);
    if (best < 0 || Outranks(key, index, best_key, best)) best = index, best_key = key;
  }
  if (args->fold.parts > 1) {
    *LATER(int, 1) = best;
    return;
  }
  VIEW(output);
  WriteIntegers((Integers)(best), PASS(output), SpotAt(output, line), 1, OUT_TYPE);
}

#endif
