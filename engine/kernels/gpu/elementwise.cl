// clamp(FUNCTION) of ARITY inputs, with broadcasting. Along the last axis an input's stride is 1 or
// 0. A unit is a slice of a line of `width` outputs.
//
// With FIXED_POINT it adds two 8-bit tensors in integers: both are rescaled to a common scale with
// 20 fractional bits, and their sum to the output's scale.

typedef struct {
  int width;
  TensorRef inputs[ARITY], output;
  Axes sizes, strides[ARITY];
  float low, high;
#if FIXED_POINT
  int factors[3][2];  // A FixedPoint for each input and for the sum.
#endif
} Arguments;

INLINE Number Operand(SOURCE(view), global const Arguments* args, int n, int position, int room,
                      const int type) {
  const Spot spot = SpotAt(view, StridedPosition(position, args->sizes, args->strides[n]));
  if (args->strides[n][LAST_AXIS] != 0) return ReadNumbers(PASS(view), spot, room, type);
  return ReadNumbers(PASS(view), spot, 1, type).s0;
}

#define OPERAND(name, n)                       \
  PIXEL_VIEW(input##n, args->inputs[n], 0, 0); \
  Number name = Operand(PASS(input##n), args, n, position, cell.room, TYPE_##n)

kernel void run(STEP, INPUT(input0),
#if ARITY > 1
                INPUT(input1),
#endif
#if ARITY > 2
                INPUT(input2),
#endif
                OUTPUT(output)) {
  if (UNIT >= end_unit) return;
  global const Arguments* args = ARGUMENTS;
  const Cell cell = CellOf(UNIT, 1, args->width);
  const int position = cell.row * args->width + cell.channel;
  OPERAND(a, 0);
#if ARITY > 1
  OPERAND(b, 1);
#endif
#if ARITY > 2
  OPERAND(c, 2);
#endif
  VIEW(output);
#if FIXED_POINT
#define RESCALED(value, n) Rescale(value, (Ints)(args->factors[n][0]), (Ints)(args->factors[n][1]))
  a = RESCALED((a - input0.zero_point) << 20, 0);
  b = RESCALED((b - input1.zero_point) << 20, 1);
  const Ints result = ClampLevels(RESCALED(FUNCTION, 2), args->low, args->high, output.zero_point);
#elif IS_INTEGER
  const Integers result =
      clamp((Integers)(FUNCTION), SATURATED((Vec)(args->low)), SATURATED((Vec)(args->high)));
#else
  const Vec result = Clamp(FUNCTION, args->low, args->high);
#endif
  WriteNumbers(result, PASS(output), SpotAt(output, position), cell.room, OUT_TYPE);
}
