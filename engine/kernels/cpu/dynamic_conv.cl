// A layer with 8-bit weights and an FP32 input. A block of pixels is quantized as it is staged,
// each pixel's window to one row of words, and then multiplied as in quantized_conv.cl. A panel of
// weights starts with four vectors: the bias, the scale, minus the sum of the weights, and how much
// too small the packed weights are, which is 0 without HAS_OFFSETS.

#include "cpu/staged_input.cl"

typedef STAGE_SPACE const $Word* $Rows;

#include "cpu/integer_tile.cl"

#if PER_WORD == 4
#define STAGED uchar
#else
#define STAGED short
#endif

// A row's terms, which matter only for bytes: its staged zero, and the total of its staged values.
enum { $kZero, $kTotal };

INLINE int $Words(int length) { return (length + PER_WORD - 1) / PER_WORD; }
INLINE int $PanelSize(int length) { return (4 + $Words(length)) * VECS; }

// May write up to a vector past the run, into later runs or the stage's slack.
INLINE Ints $QuantizeRun(Source from, int count, float scale, int zero_point, int staged_zero,
                         Ints totals, STAGE_SPACE STAGED* to) {
  const float inverse = 1.0f / scale, low = -zero_point, high = 255 - zero_point;
  NO_UNROLL for (int i = 0; i < count; i += LANES) {
    // The second step makes the quotient a division's, which decides ties.
    const Vec x = POINTWISE || from ? Load(from + i) : (Vec)(0), rough = x * inverse;
    const Vec steps = Clamp((x - rough * scale) * inverse + rough, low, high);
    const Ints levels = JOIN(as_int, LANES)(steps + 0x1.8p23f) + (staged_zero - 0x4b400000);
    if (HAS_OFFSETS) totals += LaneNumbers() < count - i ? levels : (Ints)(0);
    STORE_VECTOR(JOIN(STAGED, LANES), CAST(STAGED, levels), STAGE_SPACE, to + i);
  }
  return totals;
}

STEP $Stage(global const $Arguments* args, Buffers buffers, const $Pass* pass, int group) {
  const long pitch = args->layer.groups * args->depth;
  Source input = Input(buffers, args->layer.input) + group * args->depth;
  const Geometry sizes = args->geometry;
  for (int pixel = pass->block.first_pixel, row = 0; pixel < pass->block.end_pixel;
       ++pixel, ++row) {
    const int line =
        POINTWISE ? pixel
                  : pixel / (sizes.out_height * sizes.out_width) * sizes.in_height * sizes.in_width;
    const float scale = Input(buffers, args->scales)[line];
    const int zero_point = scale == scale ? (int)Input(buffers, args->zero_points)[line] : 0;
    const int zero = PER_WORD == 4 ? zero_point - (FOR_NEON ? 128 : 0) : 0;
    STAGE_SPACE STAGED* to = (STAGE_SPACE STAGED*)(pass->stage + row * $Words(pass->length));
    Ints totals = 0;
#if POINTWISE
    totals = $QuantizeRun(input + pixel * pitch, args->depth, scale, zero_point, zero, totals, to);
#else
    FOR_RUNS(args, input, pitch, pixel,
             (totals = $QuantizeRun(from, run, scale, zero_point, zero, totals, to), to += run))
#endif
    const int4 four = FOLD_TO_FOUR(PLUS, totals);
    pass->rows[row].scale = scale, pass->rows[row].terms[$kZero] = zero;
    pass->rows[row].terms[$kTotal] = four.x + four.y + four.z + four.w;
  }
}

INLINE void $ComputeTile(const $Pass* pass, const int height, const int width, int row, int count,
                         int ahead_step, const Destination* to) {
  STAGE_SPACE const $Row* rows = pass->rows + row;
  global const Ints* header = (global const Ints*)pass->weights;
  const int words = $Words(pass->length);
  Ints sums[ROWS * VECS];
  FOR_ROWS(r, height) {
    FOR_VECTORS(v, width) {
      sums[r * width + v] = PER_WORD == 4 ? header[2 * VECS + v] * rows[r].terms[$kZero] : 0;
      if (HAS_OFFSETS) sums[r * width + v] += header[3 * VECS + v] * rows[r].terms[$kTotal];
    }
  }
  global const char* next_panel = (global const char*)(header + $PanelSize(pass->length));
  $Accumulate(sums, height, width, pass->stage + row * words, words, header + 4 * VECS,
              next_panel + row / ROWS * words * ahead_step, ahead_step);
  Vec results[ROWS * VECS];
  FOR_ROWS(r, height) {
    FOR_VECTORS(v, width) {
      results[r * width + v] =
          CAST(float, sums[r * width + v]) * (pass->weights[VECS + v] * rows[r].scale) +
          pass->weights[v];
    }
  }
  $Finish(results, height, width, count - row, pass->block.first_pixel + row, pass->panel, to);
}

INLINE void $ComputePixels(const $Pass* pass, const int width, const Destination* to) {
  const int count = pass->block.end_pixel - pass->block.first_pixel, step = PREFETCH_STEP(count);
  for (int row = 0; row < count; row += ROWS) {
    if (count - row > FEW_ROWS) {
      $ComputeTile(pass, ROWS, width, row, count, step, to);
    } else {
      $ComputeTile(pass, FEW_ROWS, width, row, count, step, to);
    }
  }
}

#undef STAGED

#include "cpu/staged.cl"
