// Adds up, for each output pixel, the patches that cover it. The geometry is that of the
// convolution from the output back to the patches. A unit is a row of the output.

typedef struct {
  TensorRef patches, bias, output;
  Geometry back;
  int bias_item_stride, item_rows, channels;
  float low, high;
} $Arguments;

#define LONGEST_RUN 512

// Where patches tile the output exactly, each patch row is one contiguous run of it.
INLINE void $LayOutRow(const $Arguments* args, View patches, View bias, View output, int row) {
  const Geometry g = args->back;
  const int run = g.size_x * args->channels;
  float biases[LONGEST_RUN + LANES];
  NO_UNROLL for (int x = 0; x < run; x += args->channels) {
    NO_UNROLL for (int channel = 0; channel < args->channels; channel += LANES) {
      const int at = row / args->item_rows * args->bias_item_stride + channel;
      STORE_VECTOR(Vec, LoadFloats(bias, at, TYPE_1), private, biases + x + channel);
    }
  }
  long from = ((long)(row / g.size_y) * g.out_width * g.size_y + row % g.size_y) * run;
  long to = (long)row * g.out_width * run;
  NO_UNROLL for (int i = 0; i < g.out_width; ++i, from += g.size_y * run, to += run) {
    NO_UNROLL for (int j = 0; j < run; j += LANES) {
      const Vec sum = LoadFloats(patches, from + j, TYPE_0) + VLOAD(0, biases + j);
      StoreFloats(Clamp(sum, args->low, args->high), output, to + j, run - j, OUT_TYPE);
    }
  }
}

STEP $Run(global const $Arguments* arguments, Buffers buffers, int first_unit, int end_unit) {
  const $Arguments args = *arguments;
  const Geometry g = args.back;
  const View patches = ViewOf(buffers, args.patches), bias = ViewOf(buffers, args.bias),
             output = ViewOf(buffers, args.output);
  const int span_y = (g.size_y - 1) * g.dilation_y + 1, span_x = (g.size_x - 1) * g.dilation_x + 1;
  const bool is_dilated = g.dilation_y > 1 || g.dilation_x > 1;
  const bool is_tiled =
      !is_dilated && g.stride_y == g.size_y && g.stride_x == g.size_x && g.pad_top == 0 &&
      g.pad_left == 0 && g.in_height == g.out_height * g.size_y &&
      g.in_width == g.out_width * g.size_x && g.size_x * args.channels <= LONGEST_RUN;
  for (int row = first_unit; row < end_unit; ++row) {
    if (is_tiled) {
      $LayOutRow(&args, patches, bias, output, row);
      continue;
    }
    const int y = row % g.in_height + g.pad_top;
    const int last_row = y < 0 ? -1 : min(y / g.stride_y, g.out_height - 1);
    const int first_patch = row / g.in_height * g.out_height * g.out_width;
    const int bias_start = row / args.item_rows * args.bias_item_stride;
    int last_column = -1;
    NO_UNROLL for (int column = 0; column < g.in_width; ++column) {
      const int x = column + g.pad_left;
      while (last_column + 1 < g.out_width && (last_column + 1) * g.stride_x <= x) ++last_column;
      NO_UNROLL for (int channel = 0; channel < args.channels; channel += LANES) {
        Vec sum = LoadFloats(bias, bias_start + channel, TYPE_1);
        NO_UNROLL for (int i = last_row; i >= 0 && y - i * g.stride_y < span_y; --i) {
          NO_UNROLL for (int j = last_column; j >= 0 && x - j * g.stride_x < span_x; --j) {
            int ky = y - i * g.stride_y, kx = x - j * g.stride_x;
            if (is_dilated) {
              if (ky % g.dilation_y != 0 || kx % g.dilation_x != 0) continue;
              ky /= g.dilation_y, kx /= g.dilation_x;
            }
            const int tap = ((first_patch + i * g.out_width + j) * g.size_y + ky) * g.size_x + kx;
            sum += LoadFloats(patches, tap * args.channels + channel, TYPE_0);
          }
        }
        StoreFloats(Clamp(sum, args.low, args.high), output,
                    (row * g.in_width + column) * args.channels + channel, args.channels - channel,
                    OUT_TYPE);
      }
    }
  }
}
