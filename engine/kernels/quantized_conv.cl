// 8-bit convolution in integers. A block of pixels is first staged: each pixel's window becomes one
// row of 32-bit words. Then, as in conv.cl, tiles of ROWS pixels by VECS vectors of channels are
// summed, a word of input at a time. A panel of weights is the INT32 bias, the FixedPoint that
// takes a sum to steps of the output, then the words.
//
// With PER_WORD 2, inputs and weights are 16-bit values less their zero points. With PER_WORD 4 the
// inputs are unsigned bytes and the weights signed ones, each `weight_offset` too small; every sum
// then starts from its row's total times that offset.

typedef struct {
  TensorRef input, residual, output, weights;
  int has_residual;
  float low, high;  // In steps from the output's zero point.
  int pixels, groups, depth, group_channels, block_pixels;
  Geometry geometry;
  int weight_offset;
} $Arguments;

// The stage is written as bytes or shorts and read as words.
typedef int __attribute__((may_alias)) $Word;

// These two may write up to 15 values too many, which later runs or the stage's slack take.
#if PER_WORD == 4

typedef uchar $Staged;

INLINE void $StageRun(View input, int at, int count, uchar* to) {
  NO_UNROLL for (int i = 0; i < count; i += 16) {
    const uchar16 values = vload16(0, (global uchar*)input.data + at + i);
    STORE_VECTOR(uchar16, values ^ (uchar)(TYPE_0 == QINT8 ? 0x80 : 0), private, to + i);
  }
}

INLINE void $StagePadding(View input, int count, uchar* to) {
  const uchar zero = input.zero_point + (TYPE_0 == QINT8 ? 128 : 0);
  NO_UNROLL for (int i = 0; i < count; i += 16) {
    STORE_VECTOR(uchar16, (uchar16)(zero), private, to + i);
  }
}

STEP $SumRows(const $Word* stage, int rows, int words, int length, int weight_offset, int* starts) {
  const int whole = length / (4 * LANES) * LANES;
  const Ints bytes_left = clamp(length - 4 * (whole + LaneNumbers()), 0, 4);
  const Ints last_ones =
      bytes_left == 4 ? (Ints)(0x01010101) : 0x01010101 & (((Ints)(1) << 8 * bytes_left) - 1);
  for (int row = 0; row < rows; ++row, stage += words) {
    Ints sums = AddByteProducts(0, VLOAD(0, stage + whole), last_ones);
    NO_UNROLL for (int i = 0; i < whole; i += LANES) sums =
        AddByteProducts(sums, VLOAD(0, stage + i), 0x01010101);
    const int4 four = FOLD_TO_FOUR(PLUS, sums);
    starts[row] = (four.x + four.y + four.z + four.w) * weight_offset;
  }
}

#else

typedef short $Staged;

INLINE void $StageRun(View input, int at, int count, short* to) {
  NO_UNROLL for (int i = 0; i < count; i += 16) {
    const short16 values = TYPE_0 == QINT8
                               ? convert_short16(vload16(0, (global char*)input.data + at + i))
                               : convert_short16(vload16(0, (global uchar*)input.data + at + i));
    STORE_VECTOR(short16, values - (short)input.zero_point, private, to + i);
  }
}

INLINE void $StagePadding(View input, int count, short* to) {
  NO_UNROLL for (int i = 0; i < count; i += 16) {
    STORE_VECTOR(short16, (short16)(0), private, to + i);
  }
}

#endif

STEP $Stage(const $Arguments* args, View input, int pixel, int end, int group, int row_length,
            $Staged* to) {
  const Geometry g = args->geometry;
  const int depth = args->depth, channels = args->groups * depth;
  if (g.size_y * g.size_x == 1 && g.stride_y * g.stride_x == 1 && channels == row_length &&
      args->groups == 1 && g.in_height == g.out_height && g.in_width == g.out_width) {
    $StageRun(input, pixel * depth, (end - pixel) * depth, to);
    return;
  }
  const bool taps_adjoin = g.dilation_x == 1 && g.dilation_y == 1 && args->groups == 1;
  int x = pixel % g.out_width, y = pixel / g.out_width % g.out_height,
      image = pixel / g.out_width / g.out_height;
  while (pixel < end) {
    const int top = y * g.stride_y - g.pad_top, left = x * g.stride_x - g.pad_left;
    int count = 1;
    if (taps_adjoin && top >= 0 && top + g.size_y <= g.in_height && left >= 0 &&
        left + g.size_x <= g.in_width) {
      // Away from the borders, a row of taps is one run, and so it is for the pixels that follow.
      count =
          min(min(end - pixel, g.out_width - x), (g.in_width - left - g.size_x) / g.stride_x + 1);
      const int run = g.size_x * depth;
      int at = ((image * g.in_height + top) * g.in_width + left) * depth;
      NO_UNROLL for (int i = 0; i < count; ++i, at += g.stride_x * depth) {
        NO_UNROLL for (int ky = 0; ky < g.size_y; ++ky)
            $StageRun(input, at + ky * g.in_width * depth, run, to + i * row_length + ky * run);
      }
    } else {
      $Staged* next = to;
      NO_UNROLL for (int ky = 0; ky < g.size_y; ++ky) {
        NO_UNROLL for (int kx = 0; kx < g.size_x; ++kx, next += depth) {
          const int in_y = top + ky * g.dilation_y, in_x = left + kx * g.dilation_x;
          if ((uint)in_y < (uint)g.in_height && (uint)in_x < (uint)g.in_width) {
            $StageRun(input,
                      ((image * g.in_height + in_y) * g.in_width + in_x) * channels + group * depth,
                      depth, next);
          } else {
            $StagePadding(input, depth, next);
          }
        }
      }
    }
    pixel += count, to += count * row_length, x += count;
    if (x == g.out_width) x = 0, ++y;
    if (y == g.out_height) y = 0, ++image;
  }
}

typedef struct {
  View output;
  int pixel_stride, channels;
  float low, high;
} $Destination;

// Sums `height` rows of the stage, of which `rows` are pixels. `starts` has one for each.
INLINE void $ComputeTile(const $Word* staged, const int* starts, int words, const int height,
                         int rows, global const Ints* panel, int at, const $Destination* to) {
  Ints sums[ROWS][VECS];
  UNROLL for (int r = 0; r < ROWS; ++r) {
    UNROLL for (int v = 0; v < VECS; ++v) sums[r][v] = panel[v];
  }
  global const Ints* weights = panel + 3 * VECS;
  NO_UNROLL for (size_t k = 0; k < (size_t)words; ++k, weights += VECS) {
    UNROLL for (int r = 0; r < ROWS; ++r) {
      if (r >= height) continue;
      const Ints x = (Ints)(staged[r * (size_t)words + k]);
#if FOR_NEON
      const short8 pair = as_short8(x);
      UNROLL for (int v = 0; v < VECS; ++v) {
        const short8 w = as_short8(weights[v]);
        sums[r][v] = AddProducts(AddProducts(sums[r][v], pair.s0000, w.even), pair.s1111, w.odd);
      }
#elif PER_WORD == 4
      UNROLL for (int v = 0; v < VECS; ++v) sums[r][v] = AddByteProducts(sums[r][v], x, weights[v]);
#else
      UNROLL for (int v = 0; v < VECS; ++v) sums[r][v] = AddPairProducts(sums[r][v], x, weights[v]);
#endif
    }
  }

  // Rescaling needs the registers, so the sums wait in memory and go one vector of channels at a
  // time.
  Ints spilled[VECS][ROWS];
  UNROLL for (int r = 0; r < ROWS; ++r) {
    UNROLL for (int v = 0; v < VECS; ++v) {
      if (r < height) spilled[v][r] = sums[r][v] + (PER_WORD == 4 ? starts[r] : 0);
    }
  }
  NO_UNROLL for (int v = 0; v < VECS && v * LANES < to->channels; ++v) {
    const Ints multiplier = panel[VECS + v], shifts = panel[2 * VECS + v];
    const int room = to->channels - v * LANES;
#define STORE_ROW(r, lanes)                                                           \
  StoreInts(ClampSteps(Rescale(spilled[v][r], multiplier, shifts), to->low, to->high, \
                       to->output.zero_point),                                        \
            to->output, at + v * LANES + r * (long)to->pixel_stride, lanes, QUINT8)
    if (height == ROWS && rows >= ROWS && room >= LANES) {
      UNROLL for (int r = 0; r < ROWS; ++r) STORE_ROW(r, LANES);
    } else {
      NO_UNROLL for (int r = 0; r < min(rows, height); ++r) STORE_ROW(r, room);
    }
  }
}

// A unit is a block of at most 64 tiles in one panel. Consecutive units share what is staged.
STEP $Run(global const $Arguments* arguments, Buffers buffers, int first_unit, int end_unit) {
  const $Arguments args = *arguments;
  $Word stage[STAGE_WORDS + 16] __attribute__((aligned(64)));
  int starts[64 * ROWS];
  const int length = args.geometry.size_y * args.geometry.size_x * args.depth;
  const int words = (length + PER_WORD - 1) / PER_WORD;
  const int group_panels = (args.group_channels + VECS * LANES - 1) / (VECS * LANES);
  const int panels = args.groups * group_panels;
  const int has_starts = args.weight_offset != 0;
  UNROLL for (int r = 0; r < ROWS; ++r) starts[r] = 0;
  for (int unit = first_unit; unit < end_unit; ++unit) {
    const int panel = unit % panels, group = panel / group_panels;
    const int first = unit / panels * args.block_pixels,
              end = min(first + args.block_pixels, args.pixels);
    const int channel_in_group = panel % group_panels * VECS * LANES;
    if (unit == first_unit || channel_in_group == 0) {
      $Stage(&args, ViewOf(buffers, args.input), first, end, group, PER_WORD * words,
             ($Staged*)stage);
#if PER_WORD == 4
      if (has_starts) $SumRows(stage, end - first, words, length, args.weight_offset, starts);
#endif
    }
    global const Ints* weights =
        (global const Ints*)Packed(buffers, args.weights) + panel * (3 + words) * VECS;
    const $Destination to = {ViewOf(buffers, args.output), args.groups * args.group_channels,
                             args.group_channels - channel_in_group, args.low, args.high};
    for (int row = 0; row < end - first; row += ROWS) {
      const int at =
          (first + row) * to.pixel_stride + group * args.group_channels + channel_in_group;
      if (first + row + 1 == end) {
        $ComputeTile(stage + row * words, starts + row * has_starts, words, 1, 1, weights, at, &to);
      } else {
        $ComputeTile(stage + row * words, starts + row * has_starts, words, ROWS, end - first - row,
                     weights, at, &to);
      }
    }
  }
}
