// 8-bit convolution in integers. A block of pixels is first staged: each pixel's window becomes one
// row of 32-bit words. Then, as in conv.cl, tiles of ROWS pixels by VECS vectors of channels are
// summed, a word of input at a time. A panel of weights is the INT32 bias, the requantization
// FixedPoint, then the words.
//
// With PER_WORD 2, inputs and weights are 16-bit values less their zero points. With PER_WORD 4
// they are bytes as AddByteProducts takes them, and each weight is `weight_offset` too small; every
// sum then starts from its row's total times that offset.

#include "cpu/quantized_epilogue.cl"

typedef struct {
  Layer layer;
  Blocking blocking;
  int depth;
  Geometry geometry;
  int weight_offset;
} $Arguments;

// The stage is written as bytes or shorts and read as words.
typedef int __attribute__((may_alias)) $Word;
typedef const $Word* $Rows;

#include "cpu/integer_tile.cl"

// These two may write up to 15 extra values, into later runs or the stage's slack.
#if PER_WORD == 4

typedef uchar $Staged;
#define SIGN_FLIP ((TYPE_0 == QINT8) != FOR_NEON ? 0x80 : 0)

INLINE void $StageRun(View input, int at, int count, uchar* to) {
  NO_UNROLL for (int i = 0; i < count; i += 16) {
    const uchar16 values = vload16(0, (global uchar*)input.data + at + i);
    STORE_VECTOR(uchar16, values ^ (uchar)SIGN_FLIP, private, to + i);
  }
}

INLINE void $StagePadding(View input, int count, uchar* to) {
  const uchar zero = input.zero_point ^ SIGN_FLIP;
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

STEP $Stage(global const $Arguments* args, View input, int pixel, int end, int group,
            int row_length, $Staged* to) {
  const Geometry g = args->geometry;
  const int depth = args->depth, channels = Pitch(args->layer.input, args->layer.groups * depth);
  if (g.size_y * g.size_x == 1 && g.stride_y * g.stride_x == 1 && channels == row_length &&
      channels == depth && g.in_height == g.out_height && g.in_width == g.out_width) {
    $StageRun(input, pixel * depth, (end - pixel) * depth, to);
    return;
  }
  const bool taps_adjoin = g.dilation_x == 1 && g.dilation_y == 1 && channels == depth;
  int x = pixel % g.out_width, y = pixel / g.out_width % g.out_height,
      image = pixel / g.out_width / g.out_height;
  while (pixel < end) {
    const int top = y * g.stride_y - g.pad_top, left = x * g.stride_x - g.pad_left;
    int count = 1;
    if (taps_adjoin && top >= 0 && top + g.size_y <= g.in_height && left >= 0 &&
        left + g.size_x <= g.in_width) {
      // Away from the borders, each row of taps is one run, for this pixel and those that follow.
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

// Sums `height` rows of the stage, of which `rows` are pixels. `starts` has one for each, or is
// null.
INLINE void $ComputeTile(const $Word* staged, const int* starts, int words, const int height,
                         const int width, int rows, global const Ints* panel, long pixel,
                         Panel channels, const Destination* to) {
  Ints sums[ROWS * VECS];
  FOR_ROWS(r, height) { FOR_VECTORS(v, width) sums[r * width + v] = panel[v]; }
  if (starts) {
    FOR_SUMS(i, height * width) sums[i] += starts[i / width];
  }
  $Accumulate(sums, height, width, staged, words, panel + 3 * VECS, 0, 0);
  $Finish(sums, height, width, rows, pixel, channels, panel + VECS, VECS, to);
}

INLINE void $ComputePixels(const $Word* stage, const int* starts, int words, const int width,
                           Block block, global const Ints* panel, Panel channels,
                           const Destination* to) {
  for (int pixel = block.first_pixel; pixel < block.end_pixel; pixel += ROWS) {
    const int rows = block.end_pixel - pixel;
    if (rows > FEW_ROWS) {
      $ComputeTile(stage, starts, words, ROWS, width, rows, panel, pixel, channels, to);
    } else {
      $ComputeTile(stage, starts, words, FEW_ROWS, width, rows, panel, pixel, channels, to);
    }
    stage += ROWS * words;
    if (starts) starts += ROWS;
  }
}

// A block has at most 64 tiles.
STEP $Run(global const $Arguments* args, Buffers buffers, int unit, int end_unit) {
  $Word stage[STAGE_WORDS + 16] __attribute__((aligned(64)));
  int row_starts[64 * ROWS];
  const int* starts = PER_WORD == 4 && args->weight_offset != 0 ? row_starts : 0;
  const Destination to = DestinationOf(&args->layer, buffers);
  const int length = args->geometry.size_y * args->geometry.size_x * args->depth;
  const int words = (length + PER_WORD - 1) / PER_WORD;
  const int groups = args->layer.groups, group_channels = args->layer.channels / groups;
  const int group_panels = args->blocking.panels / groups;
  while (unit < end_unit) {
    const Block block = TakeBlock(&args->blocking, &unit, end_unit);
    for (int panel = block.first_panel; panel < block.end_panel; ++panel) {
      const int group = groups == 1 ? 0 : panel / group_panels,
                in_group = panel - group * group_panels;
      if (panel == block.first_panel || in_group == 0) {
        $Stage(args, ViewOf(buffers, args->layer.input), block.first_pixel, block.end_pixel, group,
               PER_WORD * words, ($Staged*)stage);
#if PER_WORD == 4
        if (starts)
          $SumRows(stage, block.end_pixel - block.first_pixel, words, length, args->weight_offset,
                   row_starts);
#endif
      }
      global const Ints* weights =
          (global const Ints*)Packed(buffers, args->layer.weights) + panel * (3 + words) * VECS;
      const bool is_narrow = LAST_VECS != VECS && in_group == group_panels - 1;
      const Panel channels =
          PanelOf(group, group_channels, in_group * VECS, is_narrow ? LAST_VECS : VECS);
      if (is_narrow) {
        $ComputePixels(stage, starts, words, LAST_VECS, block, weights, channels, &to);
      } else {
        $ComputePixels(stage, starts, words, VECS, block, weights, channels, &to);
      }
    }
  }
}
