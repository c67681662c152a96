// Convolution as a matrix product through local memory. A work-group computes a block of pixels by
// output channels, in steps of CHUNKS chunks of the depth, and fetches the next steps while it
// multiplies. The weights are [group][tap][chunk][channel][PER_CHUNK].
//
// If a sum is split into `parts` of `share` steps (split-K), blocks write partial sums to scratch
// memory. One more launch, with `is_finishing`, adds them up; there a unit is a slice of a pixel.
//
// With IS_BARE, the sums are written without the bias or the epilogue.

#include "gpu/layer.cl"
#include "gpu/patch.cl"
#include "gpu/tile.cl"

typedef struct {
  Layer layer;
  TensorRef scratch;
  int pixels, depth, header_slices;
  int blocks_across;  // For one group.
  int parts, share, is_finishing;
  Geometry geometry;
} Arguments;

#define STAGE_CHUNKS ((BLOCK_PIXELS + BLOCK_CHANNELS) * CHUNKS)
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
// The chunks that a work-item fetches in a step.
#define PIXEL_LOADS (ROWS / 2)
#define WEIGHT_LOADS ((BLOCK_CHANNELS * CHUNKS + GROUP_SIZE - 1) / GROUP_SIZE)

#if PLANAR && (PER_CHUNK != 4 || IS_ASYNC)
#error "Only ReadPixel takes channels first."
#endif

// The input channels from `channel` on, of which `left` exist, under one tap.
INLINE uint4 ReadChunk(View input, const Geometry* g, Origin origin, int tap_y, int tap_x,
                       int channel, int left, int depth) {
#if PER_CHUNK == 4
  return as_uint4(ReadPixel(input, g, origin, tap_y, tap_x, channel, Room(left), depth));
#else
  const int y = origin.top + tap_y * g->dilation_y, x = origin.left + tap_x * g->dilation_x;
  const int at = SpotOf(input, origin.image * g->in_height + y, x, channel).x;
  if (!IsInside(g, y, x)) left = 0;
#if PER_CHUNK == 8
#define HALVES(n) \
  (left > n ? as_uint2(Load_ushort(input.data, at + n, Room(left - n))) : (uint2)(0))
  return (uint4)(HALVES(0), HALVES(4));
#else
  const uint padding = (input.zero_point & 0xff) * 0x01010101u;
#define BYTES(n) (left > n ? as_uint(Load_uchar(input.data, at + n, Room(left - n))) : padding)
  return (uint4)(BYTES(0), BYTES(4), BYTES(8), BYTES(12)) ^ (TYPE_0 == QUINT8 ? 0x80808080u : 0);
#endif
#endif
}

INLINE void Put(Number sum, Vec added, global const Layer* layer, global const char* header,
                int slice, View output, int pixel, int channel, int room) {
#if IS_BARE
  WriteFloats(sum, output, SpotOf(output, 0, pixel, channel), room, FP32);
#else
  FinishWith(sum, added, layer, header, slice, output, 0, pixel, channel, room);
#endif
}

GROUP_KERNEL void run(STEP, LAYER_PARAMETERS, BUFFER(scratch)) {
  local uint4 tiles[LARGER(STAGES * STAGE_CHUNKS, LAYER_PIXELS * SUMS_PITCH / 4)];
  global const Arguments* args = ARGUMENTS;
  global const Layer* layer = &args->layer;
  const int id = get_local_id(0) % GROUP_SIZE, pixels = args->pixels, parts = args->parts;
  const int groups = layer->groups, group_channels = layer->channels / groups;
  const int width = args->blocks_across * BLOCK_CHANNELS, slices = width / 4;
  global const char* header = weights_data + layer->weights.offset;
  global Number* partials = (global Number*)(scratch_data + args->scratch.offset);
  OUTPUT_VIEWS(0);

  uint rest = first_unit / GROUP_SIZE + get_group_id(0);
  const int first_channel = rest % args->blocks_across * BLOCK_CHANNELS;
  rest /= args->blocks_across;
  const int group = rest % groups, part = rest / groups % parts;
  const int first_pixel = rest / groups / parts * BLOCK_PIXELS;

  const Geometry geometry = args->geometry, *g = &geometry;
  const int depth = args->depth, tap_chunks = (depth + PER_CHUNK - 1) / PER_CHUNK;
  const int chunks = g->size_y * g->size_x * tap_chunks, first_chunk = part * args->share * CHUNKS;
  const int end_chunk = min(first_chunk + args->share * CHUNKS, chunks);
  PIXEL_VIEW(input, layer->input, g->in_width, groups * depth);
  global const char* weights = header + args->header_slices * HEADER_VECTORS * 16;
  const int first_weight = group * chunks * width + first_channel + id % BLOCK_CHANNELS;
  Origin origins[PIXEL_LOADS];
  int starts[PIXEL_LOADS];
  UNROLL for (int i = 0; i < PIXEL_LOADS; ++i) {
    const Origin origin = origins[i] =
        OriginOf(g, min(first_pixel + (i * GROUP_SIZE + id) / CHUNKS, pixels - 1));
    starts[i] = SpotOf(input, origin.image * g->in_height + origin.top, origin.left, 0).x;
  }
  // The chunk of the inputs that this work-item fetches next.
  int within = first_chunk + id % CHUNKS, tap_x = 0, tap_y = 0;
  if (!POINTWISE) {
    const int tap = within / tap_chunks;
    within %= tap_chunks, tap_x = tap % g->size_x, tap_y = tap / g->size_x;
  }

  Number sums[LAYERS][COLUMNS];
  UNROLL for (int s = 0; s < LAYERS * COLUMNS; ++s) sums[s / COLUMNS][s % COLUMNS] = 0;
  const int ahead = (STAGES - 1) * CHUNKS;
  // A finishing launch skips the loops. PoCL miscompiles a return before a barrier.
  const int end = args->is_finishing ? 0 : end_chunk + ahead,
            layers = args->is_finishing ? 0 : LAYERS;
  int stage = 0;
  NO_UNROLL for (int chunk = first_chunk; chunk < end; chunk += CHUNKS) {
    local uint4* filled = tiles + stage * STAGE_CHUNKS;
    stage = stage == STAGES - 1 ? 0 : stage + 1;
    local uint4* pixel_slots = filled + Slot(id / CHUNKS, id % CHUNKS);
    local uint4* weight_slots = filled + WeightSlot(id, 0);
    const bool has_pixels = chunk + id % CHUNKS < end_chunk;
    const int channel = group * depth + within * PER_CHUNK;
#define IS_WEIGHT(i) ((i)*GROUP_SIZE + id < BLOCK_CHANNELS * CHUNKS)
#define WEIGHT_CHUNK(i) (chunk + id / BLOCK_CHANNELS + (i) * (GROUP_SIZE / BLOCK_CHANNELS))
#define HAS_WEIGHTS(i) (WEIGHT_CHUNK(i) < end_chunk)
#define WEIGHT_INDEX(i) (uint)(first_weight + WEIGHT_CHUNK(i) * width)
#if IS_ASYNC
    if (chunk < end_chunk) {
      const int down = tap_y * g->dilation_y, across = tap_x * g->dilation_x;
      const int tap_start = SpotOf(input, down, across, channel).x;
      UNROLL for (int i = 0; i < PIXEL_LOADS; ++i)
          CopyAsync(pixel_slots + i * GROUP_SIZE,
                    input.data + (uint)((starts[i] + tap_start) * (16 / PER_CHUNK)),
                    has_pixels && IsInside(g, origins[i].top + down, origins[i].left + across));
      UNROLL for (int i = 0; i < WEIGHT_LOADS; ++i) {
        if (IS_WEIGHT(i))
          CopyAsync(weight_slots + i * GROUP_SIZE, weights + WEIGHT_INDEX(i) * 16, HAS_WEIGHTS(i));
      }
    }
#else
    uint4 next_pixels[PIXEL_LOADS], next_weights[WEIGHT_LOADS];
    UNROLL for (int i = 0; i < PIXEL_LOADS; ++i) {
      next_pixels[i] = has_pixels ? ReadChunk(input, g, origins[i], tap_y, tap_x, channel,
                                              depth - within * PER_CHUNK, depth)
                                  : (uint4)(0);
    }
    UNROLL for (int i = 0; i < WEIGHT_LOADS; ++i) {
      next_weights[i] = !HAS_WEIGHTS(i)  ? (uint4)(0)
                        : PER_CHUNK == 4 ? as_uint4(WeightAt(weights, WEIGHT_INDEX(i)))
                                         : ((global const uint4*)weights)[WEIGHT_INDEX(i)];
    }
#endif
    for (within += CHUNKS; !POINTWISE && within >= tap_chunks; within -= tap_chunks) {
      if (++tap_x == g->size_x) tap_x = 0, ++tap_y;
    }

    if (chunk >= first_chunk + ahead) MultiplyTiles(tiles + stage * STAGE_CHUNKS, id, sums);

#if IS_ASYNC
    CommitCopies();
    AwaitAllButLastGroup();
#else
    UNROLL for (int i = 0; i < PIXEL_LOADS; ++i) pixel_slots[i * GROUP_SIZE] = next_pixels[i];
    UNROLL for (int i = 0; i < WEIGHT_LOADS; ++i) {
      if (IS_WEIGHT(i)) weight_slots[i * GROUP_SIZE] = next_weights[i];
    }
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  // The sums are redistributed through local memory, so that the writes coalesce.
  const int across = BLOCK_CHANNELS / 4, down = GROUP_SIZE / across;
  const int slice = first_channel / 4 + id % across, left = group_channels - slice * 4;
  const int channel = group * group_channels + slice * 4;
  NO_UNROLL for (int l = 0; l < layers; ++l) {
    const int first = first_pixel + l * LAYER_PIXELS + id / across;
    StoreLayer(sums[0], id, (local Scalar*)tiles);
    UNROLL for (int c = 0; c < COLUMNS; ++c) sums[0][c] = sums[LAYERS - 1][c];
    // Loads all residuals at once, to overlap their latency.
    Vec added[COLUMNS];
    UNROLL for (int i = 0; i < COLUMNS; ++i) added[i] = 0;
    if (parts == 1 && left > 0 && channel < layer->residual_channels) {
      UNROLL for (int i = 0; i < COLUMNS; ++i) added[i] =
          ResidualAt(layer, residual, 0, min(first + i * down, pixels - 1), channel, Room(left));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int i = 0; i < COLUMNS; ++i) {
      const int pixel = first + i * down;
      if (pixel >= pixels || left <= 0) continue;
      const Number sum = AsNumber(tiles[(id / across + i * down) * (SUMS_PITCH / 4) + id % across]);
      if (parts > 1) {
        partials[((part * pixels + pixel) * groups + group) * slices + slice] = sum;
      } else {
        Put(sum, added[i], layer, header, group * slices + slice, output, pixel, channel,
            Room(left));
      }
    }
    // At the end: PoCL miscompiles a loop with barriers that ends in branches.
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  if (args->is_finishing) {
    const int pixel = UNIT / (groups * slices), slice = UNIT % (groups * slices);
    const int left = group_channels - slice % slices * 4;
    const int channel = slice / slices * group_channels + slice % slices * 4;
    if (UNIT >= end_unit || left <= 0) return;
    const Vec added = ResidualAt(layer, residual, 0, pixel, channel, Room(left));
    Number sum = 0;
    UNROLL_BY(4)
    for (int part = 0; part < parts; ++part)
      sum += partials[part * pixels * groups * slices + UNIT];
    Put(sum, added, layer, header, slice, output, pixel, channel, Room(left));
  }
}
