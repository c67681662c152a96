// clamp(FUNCTION) of a and b, with broadcasting. Along the last axis an input's stride is 1 or 0.
// A unit is LANES elements of the output.

typedef struct {
  TensorRef a, b, output;
  Axes sizes, a_strides, b_strides;
  int elements;
  float low, high;
} $Arguments;

INLINE Vec $Function(Vec a, Vec b) { return FUNCTION; }

STEP $Run(global const $Arguments* args, Buffers buffers, int first_unit, int end_unit) {
  const int end = min(end_unit * LANES, args->elements);
  const int width = args->sizes[LAST_AXIS];
  const bool a_moves = args->a_strides[LAST_AXIS];
  const bool b_moves = args->b_strides[LAST_AXIS];
  const float low = args->low, high = args->high;
  for (int position = first_unit * LANES; position < end;) {
    Source a = Input(buffers, args->a) + StridedPosition(position, args->sizes, args->a_strides);
    Source b = Input(buffers, args->b) + StridedPosition(position, args->sizes, args->b_strides);
    Sink output = Output(buffers, args->output) + position;
    const int length = min(width - position % width, end - position);
    for (int i = 0; i < length; i += LANES) {
      const Vec x = a_moves ? Load(a + i) : (Vec)(LoadOne(a));
      const Vec y = b_moves ? Load(b + i) : (Vec)(LoadOne(b));
      StoreUpTo(Clamp($Function(x, y), low, high), output + i, length - i);
    }
    position += length;
  }
}
