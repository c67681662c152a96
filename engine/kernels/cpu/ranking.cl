// Indices by rank along an axis. A unit is a line along it. With TOP_K the `count` largest are
// listed; otherwise the one largest, or with SMALLEST the one smallest.

typedef struct {
  TensorRef input, output;
  int length, stride, count;
} $Arguments;

// An integer sort key in the values' order, well-defined for NaNs too.
INLINE long $Key(View input, int at) {
  if (TYPE_0 != FP32) return LoadIntegers(input, at, TYPE_0).s0;
  const int bits = as_int(LoadOne((Source)input.data + at));
  return bits < 0 ? -(bits & 0x7fffffff) : bits;
}

#if TOP_K

INLINE bool $RanksLower(View input, int start, int a, int b) {
  const long a_key = $Key(input, start + a), b_key = $Key(input, start + b);
  return a_key < b_key || (a_key == b_key && a > b);
}

// Puts `index` in place of the root of a heap that has the lowest-ranking index on top.
INLINE void $ReplaceRoot(global int* heap, int size, int index, View input, int start) {
  int hole = 0;
  for (int child = 1; child < size; hole = child, child = 2 * child + 1) {
    if (child + 1 < size && $RanksLower(input, start, heap[child + 1], heap[child])) ++child;
    if (!$RanksLower(input, start, heap[child], index)) break;
    heap[hole] = heap[child];
  }
  heap[hole] = index;
}

#endif

STEP $Run(global const $Arguments* args, Buffers buffers, int first_unit, int end_unit) {
  const int length = args->length, stride = args->stride, count = args->count;
  const View input = ViewOf(buffers, args->input), output = ViewOf(buffers, args->output);
  for (int line = first_unit; line < end_unit; ++line) {
    const int start = line / stride * length * stride + line % stride;
#if TOP_K
    global int* heap = (global int*)output.data + line * count;
    for (int i = 0; i < count; ++i) {
      int hole = i;
      for (; hole > 0 && $RanksLower(input, start, i, heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
        heap[hole] = heap[(hole - 1) / 2];
      heap[hole] = i;
    }
    for (int i = count; i < length; ++i) {
      if ($RanksLower(input, start, heap[0], i)) $ReplaceRoot(heap, count, i, input, start);
    }
    for (int size = count - 1; size > 0; --size) {
      const int lowest = heap[0];
      $ReplaceRoot(heap, size, heap[size], input, start);
      heap[size] = lowest;
    }
#else
    int best = 0;
    long best_key = $Key(input, start);
    NO_UNROLL for (int i = 1; i < length; ++i) {
      const long key = $Key(input, start + i * stride);
      if (SMALLEST ? key < best_key : key > best_key) best = i, best_key = key;
    }
    StoreIntegers((Integers)(best), output, line, 1, OUT_TYPE);
#endif
  }
}
