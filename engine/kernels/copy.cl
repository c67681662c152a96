// Copies runs of elements between two strided layouts of up to eight axes. The last axis is
// contiguous in both.

// A work-item takes a range of the elements.
KERNEL run(INPUT(input), OUTPUT(output), int8 sizes, int8 in_strides, int8 out_strides, int out_start, int elements, int elements_per_work_item) {
  const int end = EndUnit(elements_per_work_item, elements);
  for (int position = FirstUnit(elements_per_work_item); position < end;) {
    Source input = VIEW(input) + StridedPosition(position, sizes, in_strides);
    Sink output = VIEW(output) + out_start + StridedPosition(position, sizes, out_strides);
    const int length = min(sizes.s7 - position % sizes.s7, end - position);
    for (int i = 0; i < length; i += LANES) StoreUpTo(Load(input + i), output + i, length - i);
    position += length;
  }
}
