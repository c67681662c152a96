// Long sums and the like, in stages, so that no work-item runs for long. In a stage, `parts`
// work-items share the `count` members of each result, and leave what they have in scratch memory.
// The stage with one part finishes the results. A kernel's Arguments start with a Fold, `fold`, and
// its first parameter is BUFFER(scratch).

typedef struct {
  TensorRef scratch;
  int from, to;  // In bytes.
  int results, count, parts, is_first;
  int by_part;  // Neighbouring units share a result, since its members lie side by side.
} Fold;

INLINE int ResultOf(global const Fold* fold, int unit) {
  return fold->parts == 1 ? unit : fold->by_part ? unit / fold->parts : unit % fold->results;
}

INLINE int PartOf(global const Fold* fold, int unit) {
  return fold->parts == 1 ? 0 : fold->by_part ? unit % fold->parts : unit / fold->results;
}

// The unit of the stage before that had part `i` of this unit's result.
INLINE int EarlierUnit(global const Fold* fold, int unit, int i) {
  const int result = ResultOf(fold, unit);
  return fold->by_part ? result * fold->count + i : i * fold->results + result;
}

#define FOR_SHARE(i, applies)                                            \
  for (int i = PartOf(&args->fold, unit), share_step = args->fold.parts, \
           share_end = (applies) ? args->fold.count : 0;                 \
       i < share_end; i += share_step)
// The first stage runs the one loop, and later stages the other.
#define FOR_MEMBERS(i) NO_UNROLL FOR_SHARE(i, args->fold.is_first)
#define FOR_PARTS(i) NO_UNROLL FOR_SHARE(i, !args->fold.is_first)

// A unit's `size` values of a type in scratch memory.
#define EARLIER(Type, i, size)                            \
  ((global const Type*)(scratch_data + args->fold.from) + \
   EarlierUnit(&args->fold, unit, i) * (size))
#define LATER(Type, size) ((global Type*)(scratch_data + args->fold.to) + unit * (size))

// Completes an array of sums, or passes it on and ends the work-item.
#define FINISH_SUMS(Type, sums, size)                                         \
  FOR_PARTS(i) {                                                              \
    global const Type* earlier = EARLIER(Type, i, size);                      \
    UNROLL for (int s = 0; s < (size); ++s)(sums)[s] += earlier[s];           \
  }                                                                           \
  if (args->fold.parts > 1) {                                                 \
    UNROLL for (int s = 0; s < (size); ++s) LATER(Type, size)[s] = (sums)[s]; \
    return;                                                                   \
  }
