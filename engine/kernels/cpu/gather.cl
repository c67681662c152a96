// Copies slices that indices pick, as Gather::Layout describes. A unit is a slice of the output.

typedef struct {
  TensorRef data, indices, output;
  int data_item_slices, index_item_stride, batches, outer, picks, slice_bytes, indexed_axes;
  Axes indexed;
} $Arguments;

STEP $Run(global const $Arguments* args, Buffers buffers, int first_unit, int end_unit) {
  const int bytes = args->slice_bytes, axes = args->indexed_axes;
  const View indices = ViewOf(buffers, args->indices);
  for (int unit = first_unit; unit < end_unit; ++unit) {
    const int item = unit / args->picks / args->outer / args->batches;
    int slice = unit / args->picks % (args->outer * args->batches);
    const int first = item * args->index_item_stride +
                      (slice / args->outer * args->picks + unit % args->picks) * axes;
    bool valid = true;
    NO_UNROLL for (int axis = 0; axis < axes && valid; ++axis) {
      long index = LoadIntegers(indices, first + axis, TYPE_1).s0;
      const int size = args->indexed[LAST_AXIS + 1 - axes + axis];
      if (WRAPS && index < 0) index += size;
      valid = index >= 0 && index < size;
      if (valid) slice = slice * size + (int)index;
    }
    global char* output = ViewOf(buffers, args->output).data + unit * bytes;
    if (valid) {
      CopyBytes(ViewOf(buffers, args->data).data + (item * args->data_item_slices + slice) * bytes,
                output, bytes);
    } else {
      NO_UNROLL for (int i = 0; i < bytes; ++i) output[i] = 0;
    }
  }
}
