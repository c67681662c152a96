// clamp(FUNCTION) of ARITY inputs, with broadcasting. Along the last axis an input's stride is 1 or
// 0. A unit is LANES elements of the output.
//
// With FIXED_POINT it adds two 8-bit tensors in integers: both are rescaled to a common step with
// 20 bits of fraction, and their sum to steps of the output.

typedef struct {
  TensorRef inputs[ARITY], output;
  Axes sizes, strides[ARITY];
  int elements;
  float low, high;
#if FIXED_POINT
  int factors[3][2];  // A FixedPoint for each input and for the sum.
#endif
} $Arguments;

INLINE Number $Operand(View view, int start, bool moves, int i, const int type) {
  const Number loaded = LoadNumbers(view, start + (moves ? i : 0), type);
  return moves ? loaded : (Number)(loaded.s0);
}

#if FIXED_POINT
INLINE Ints $Add(Ints a, Ints b) { return FUNCTION; }
#endif

STEP $Run(global const $Arguments* arguments, Buffers buffers, int first_unit, int end_unit) {
  const int end = min(end_unit * LANES, arguments->elements);
  const int width = arguments->sizes[LAST_AXIS];
  const float low = arguments->low, high = arguments->high;
  const View output = ViewOf(buffers, arguments->output);
  View views[ARITY];
  bool moves[ARITY];
  UNROLL for (int n = 0; n < ARITY; ++n) {
    views[n] = ViewOf(buffers, arguments->inputs[n]);
    moves[n] = arguments->strides[n][LAST_AXIS];
  }
#if FIXED_POINT
  const $Arguments args = *arguments;
#define RESCALED(value, n) Rescale(value, (Ints)(args.factors[n][0]), (Ints)(args.factors[n][1]))
#endif

  for (int position = first_unit * LANES; position < end;) {
    int starts[ARITY];
    UNROLL for (int n = 0; n < ARITY; ++n) starts[n] =
        StridedPosition(position, arguments->sizes, arguments->strides[n]);
    const int length = min(width - position % width, end - position);
    NO_UNROLL for (int i = 0; i < length; i += LANES) {
      const Number a = $Operand(views[0], starts[0], moves[0], i, TYPE_0);
#if ARITY > 1
      const Number b = $Operand(views[1], starts[1], moves[1], i, TYPE_1);
#endif
#if ARITY > 2
      const Number c = $Operand(views[2], starts[2], moves[2], i, TYPE_2);
#endif
#if FIXED_POINT
      const Ints sum = $Add(RESCALED((a - views[0].zero_point) << 20, 0),
                            RESCALED((b - views[1].zero_point) << 20, 1));
      const Number result = ClampSteps(RESCALED(sum, 2), low, high, output.zero_point);
#elif IS_WHOLE
      const Number result = clamp((Number)(FUNCTION), (Wholes)(convert_long_sat(low)),
                                  (Wholes)(convert_long_sat(high)));
#else
      const Number result = Clamp(FUNCTION, low, high);
#endif
      StoreNumbers(result, output, position + i, length - i, OUT_TYPE);
    }
    position += length;
  }
}
