// Multi-stage reductions, so that no work-item runs for long. In a stage, `parts` work-items share
// the `count` members (terms) of each result, and write partial results to scratch memory. The
// stage with one part finishes the results. A kernel's Arguments start with a Fold, `fold`, and its
// first parameter is BUFFER(scratch).

typedef struct {
  TensorRef scratch;
  int from, to;  // In bytes.
  int results, count, parts, is_first;
  int by_part;  // Neighbouring units share a result, whose members are contiguous.
} Fold;

INLINE int ResultOf(global const Fold* fold, int unit) {
  return fold->parts == 1 ? unit : fold->by_part ? unit / fold->parts : unit % fold->results;
}

INLINE int PartOf(global const Fold* fold, int unit) {
  return fold->parts == 1 ? 0 : fold->by_part ? unit % fold->parts : unit / fold->results;
}

// The previous stage's unit that computed part `i` of this unit's result.
INLINE int EarlierUnit(global const Fold* fold, int unit, int i) {
  const int result = ResultOf(fold, unit);
  return fold->by_part ? result * fold->count + i : i * fold->results + result;
}

#define FOR_SHARE(i, applies)                                            \
  for (int i = PartOf(&args->fold, unit), share_step = args->fold.parts, \
           share_end = (applies) ? args->fold.count : 0;                 \
       i < share_end; i += share_step)
// The first stage runs FOR_MEMBERS, and later stages FOR_PARTS.
#define FOR_MEMBERS(i) NO_UNROLL FOR_SHARE(i, args->fold.is_first)
#define FOR_PARTS(i) NO_UNROLL FOR_SHARE(i, !args->fold.is_first)

// A unit's `size` partial results in scratch memory, from the previous stage or for the next.
#define EARLIER(Type, i, size)                            \
  ((global const Type*)(scratch_data + args->fold.from) + \
   EarlierUnit(&args->fold, unit, i) * (size))
#define LATER(Type, size) ((global Type*)(scratch_data + args->fold.to) + unit * (size))

// Completes an array of sums, or stores it for the next stage and returns.
#define FINISH_SUMS(Type, sums, size)                                         \
  FOR_PARTS(i) {                                                              \
    global const Type* earlier = EARLIER(Type, i, size);                      \
    UNROLL for (int s = 0; s < (size); ++s)(sums)[s] += earlier[s];           \
  }                                                                           \
  if (args->fold.parts > 1) {                                                 \
    UNROLL for (int s = 0; s < (size); ++s) LATER(Type, size)[s] = (sums)[s]; \
    return;                                                                   \
  }
