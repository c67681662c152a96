// clamp(FUNCTION(a, b)) with broadcasting over up to eight axes. Along the last axis an input's
// stride is 1 or 0.

// A work-item takes a range of the output's elements.
KERNEL run(INPUT(a), INPUT(b), OUTPUT(output), int8 sizes, int8 a_strides, int8 b_strides, int elements, int elements_per_work_item, float low, float high) {
  const int end = EndUnit(elements_per_work_item, elements);
  for (int position = FirstUnit(elements_per_work_item); position < end;) {
    const int2 at = (int2)(StridedPosition(position, sizes, a_strides), StridedPosition(position, sizes, b_strides));
    Source a = VIEW(a) + at.x;
    Source b = VIEW(b) + at.y;
    Sink output = VIEW(output) + position;
    const int length = min(sizes.s7 - position % sizes.s7, end - position);
    for (int i = 0; i < length; i += LANES) {
      const Vec x = a_strides.s7 ? Load(a + i) : (Vec)(LoadOne(a));
      const Vec y = b_strides.s7 ? Load(b + i) : (Vec)(LoadOne(b));
      StoreUpTo(Clamp(Function(x, y), low, high), output + i, length - i);
    }
    position += length;
  }
}
