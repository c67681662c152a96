// Copies slices that indices pick, as Gather::Layout describes. A unit is four words of one.

typedef struct {
  TensorRef data, indices, output;
  int data_item_slices, index_item_stride, batches, outer, picks, slice_bytes, indexed_axes;
  Axes indexed;
} Arguments;

kernel void run(STEP, INPUT(data), INPUT(indices), OUTPUT(output)) {
  if (UNIT >= end_unit) return;
  global const Arguments* args = ARGUMENTS;
  const int words = args->slice_bytes / (int)sizeof(WORD), axes = args->indexed_axes;
  const Cell cell = CellOf(UNIT, args->picks, words);
  const int item = cell.row / args->outer / args->batches;
  int slice = cell.row % (args->outer * args->batches);
  const int first =
      item * args->index_item_stride + (slice / args->outer * args->picks + cell.column) * axes;
  VIEW(indices);
  bool valid = true;
  NO_UNROLL for (int axis = 0; axis < axes && valid; ++axis) {
    int index = ReadIntegers(PASS(indices), SpotAt(indices, first + axis), 1, TYPE_1).s0;
    const int size = args->indexed[LAST_AXIS + 1 - axes + axis];
    if (WRAPS && index < 0) index += size;
    valid = index >= 0 && index < size;
    if (valid) slice = slice * size + index;
  }
  VIEW(data);
  VIEW(output);
  const int from = (item * args->data_item_slices + slice) * words + cell.channel;
  JOIN(Store_, WORD)
  (valid ? JOIN(Load_, WORD)(data.data, from, cell.room) : (JOIN(WORD, 4))(0), output.data,
   (cell.row * args->picks + cell.column) * words + cell.channel, cell.room);
}
