// Convolution as a matrix product, with no local memory. A work-item sums ROWS pixels by VECS
// slices of output channels, in steps of four input channels of one tap. The weights are
// [group][step][4][slice].
//
// Units go by blocks: `block_x` work-items side by side take neighbouring slices, so that their
// accesses coalesce, and `block_y` such rows take neighbouring pixels.
//
// With IS_BARE, the sums are written without the bias or the epilogue.

#include "gpu/fold.cl"
#include "gpu/layer.cl"
#include "gpu/patch.cl"

typedef struct {
  Fold fold;
  Layer layer;
  int pixels, depth, header_slices;
  int block_x, block_y, blocks_across;  // `blocks_across` is per group.
  Geometry geometry;
} Arguments;

INLINE void Accumulate(Number sums[ROWS * VECS], int v, const Factor pixels[ROWS], Factor w0,
                       Factor w1, Factor w2, Factor w3) {
  UNROLL for (int r = 0; r < ROWS; ++r) {
    const Factor x = pixels[r];
#if IN_FP16
    sums[r * VECS + v] += convert_float4(w0 * x.s0 + w1 * x.s1 + w2 * x.s2 + w3 * x.s3);
#else
    sums[r * VECS + v] = sums[r * VECS + v] + w0 * x.s0 + w1 * x.s1 + w2 * x.s2 + w3 * x.s3;
#endif
  }
}

kernel void run(STEP, BUFFER(scratch), LAYER_PARAMETERS) {
  const int unit = UNIT;
  if (unit >= end_unit) return;
  global const Arguments* args = ARGUMENTS;
  const Geometry geometry = args->geometry, *g = &geometry;
  const int groups = args->layer.groups, depth = args->depth, block_x = args->block_x;
  const int slices = args->blocks_across * block_x * VECS;

  int rest = ResultOf(&args->fold, unit);
  const int x = rest % block_x, y = rest / block_x % args->block_y;
  rest /= block_x * args->block_y;
  const int block_slice = rest % args->blocks_across * block_x * VECS;
  rest /= args->blocks_across;
  const int group = rest % groups;
  const int first_pixel = (rest / groups * args->block_y + y) * ROWS;

  Origin origins[ROWS];
  UNROLL for (int r = 0; r < ROWS; ++r) origins[r] =
      OriginOf(g, min(first_pixel + r, args->pixels - 1));
  PIXEL_VIEW(input, args->layer.input, g->in_width, groups * depth);
  global const char* header = weights_data + args->layer.weights.offset;
  global const char* weights = header + args->header_slices * HEADER_VECTORS * 16;
  const int tap_steps = Slices(depth), steps = g->size_y * g->size_x * tap_steps;
  const int share = (steps + args->fold.parts - 1) / args->fold.parts;
  const int first_step = PartOf(&args->fold, unit) * share;
  const int end_step = args->fold.is_first ? min(first_step + share, steps) : 0;
#define WEIGHT(step, k, slice) \
  WeightAt(weights, ((group * steps + (step)) * 4 + (k)) * slices + block_slice + (slice))
#define PIXEL(r, tap_y, tap_x, tap_step)                                           \
  ReadPixel(PASS(input), g, origins[r], tap_y, tap_x, group* depth + (tap_step)*4, \
            Room(depth - (tap_step)*4), depth)

  Number sums[ROWS * VECS];
  UNROLL for (int s = 0; s < ROWS * VECS; ++s) sums[s] = 0;
  Factor pixels[ROWS];
  int tap_step = first_step % tap_steps;
  int tap_x = first_step / tap_steps % g->size_x, tap_y = first_step / tap_steps / g->size_x;
  NO_UNROLL for (int step = first_step; step < end_step; ++step) {
    UNROLL for (int r = 0; r < ROWS; ++r) pixels[r] = PIXEL(r, tap_y, tap_x, tap_step);
    UNROLL for (int v = 0; v < VECS; ++v) {
      const int slice = v * block_x + x;
      Accumulate(sums, v, pixels, WEIGHT(step, 0, slice), WEIGHT(step, 1, slice),
                 WEIGHT(step, 2, slice), WEIGHT(step, 3, slice));
    }
    ++tap_step;
    if (!POINTWISE && tap_step == tap_steps) tap_step = 0, ++tap_x;
    if (!POINTWISE && tap_x == g->size_x) tap_x = 0, ++tap_y;
  }
  FINISH_SUMS(Number, sums, ROWS * VECS)

  OUTPUT_VIEWS(g->out_width);
  const int group_channels = args->layer.channels / groups;
  // The sums shift through one copy of the epilogue. Indexing them would spill them to memory.
  NO_UNROLL for (int s = 0; s < ROWS * VECS; ++s) {
    const int pixel = first_pixel + s / VECS, slice = block_slice + s % VECS * block_x + x;
    const int row = pixel / g->out_width, column = pixel % g->out_width;
    const int channel = group * group_channels + slice * 4, left = group_channels - slice * 4;
    if (pixel < args->pixels && left > 0) {
#if IS_BARE
      WriteFloats(sums[0], PASS(output), SpotOf(output, row, column, channel), Room(left), FP32);
#else
      Finish(sums[0], &args->layer, header, group * slices + slice, PASS(residual), PASS(output),
             row, column, channel, Room(left));
#endif
    }
    UNROLL for (int next = 1; next < ROWS * VECS; ++next) sums[next - 1] = sums[next];
  }
}
