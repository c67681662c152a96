// Convolution as a matrix product through local memory. A work-group computes a block of pixels by
// output channels, in steps of CHUNKS chunks of the depth, and fetches the next steps while it
// multiplies. The weights are [group][tap][chunk][channel][PER_CHUNK].
//
// If a sum has several `parts` of `share` steps, blocks leave theirs in scratch memory. One more
// launch, which `is_finishing`, adds them up, and there a unit is a slice of a pixel.
//
// A product that IS_BARE has no header to apply.

#include "grid/layer.cl"
#include "grid/patch.cl"
#include "grid/tile.cl"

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
#define HALVES(n) (left > n ? as_uint2(Load_ushort(input.data, at + n, Room(left - n))) : (uint2)(0))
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
  WriteReals(sum, output, SpotOf(output, 0, pixel, channel), room, FP32);
#else
  FinishWith(sum, added, layer, header, slice, output, 0, pixel, channel, room);
#endif
}

__attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) kernel void run(STEP, LAYER_PARAMETERS,
                                                                        BUFFER(scratch)) {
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
  Origin origins[PIXEL_LOADS];
  UNROLL for (int i = 0; i < PIXEL_LOADS; ++i) origins[i] =
      OriginOf(g, min(first_pixel + (i * GROUP_SIZE + id) / CHUNKS, pixels - 1));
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
  const int end = args->is_finishing ? 0 : end_chunk + ahead, layers = args->is_finishing ? 0 : LAYERS;
  int stage = 0;
  NO_UNROLL for (int chunk = first_chunk; chunk < end; chunk += CHUNKS) {
    local uint4* filled = tiles + stage * STAGE_CHUNKS;
    stage = stage == STAGES - 1 ? 0 : stage + 1;
    uint4 fetched[PIXEL_LOADS + WEIGHT_LOADS];
#define PIXEL_SLOT(i) (filled + Slot(id / CHUNKS, id % CHUNKS) + (i)*GROUP_SIZE)
#define WEIGHT_SLOT(n) (filled + WeightSlot(n, 0))
    const bool has_pixels = chunk + id % CHUNKS < end_chunk;
    const int channel = group * depth + within * PER_CHUNK;
    UNROLL for (int i = 0; i < PIXEL_LOADS; ++i) {
#if IS_ASYNC
      const int y = origins[i].top + tap_y * g->dilation_y;
      const int x = origins[i].left + tap_x * g->dilation_x;
      const int at = SpotOf(input, origins[i].image * g->in_height + y, x, channel).x;
      const bool is_there = has_pixels && IsInside(g, y, x);
      CopyAsync(PIXEL_SLOT(i), input.data + (uint)(is_there ? at : 0) * (16 / PER_CHUNK), is_there);
#else
      fetched[i] = has_pixels ? ReadChunk(input, g, origins[i], tap_y, tap_x, channel,
                                          depth - within * PER_CHUNK, depth)
                              : (uint4)(0);
#endif
    }
    UNROLL for (int i = 0; i < WEIGHT_LOADS; ++i) {
      const int n = i * GROUP_SIZE + id, own = chunk + n / BLOCK_CHANNELS;
      const uint at = (group * chunks + min(own, chunks - 1)) * width + first_channel +
                      n % BLOCK_CHANNELS;
#if IS_ASYNC
      if (n < BLOCK_CHANNELS * CHUNKS) CopyAsync(WEIGHT_SLOT(n), weights + at * 16, own < end_chunk);
#else
      fetched[PIXEL_LOADS + i] = own >= end_chunk ? (uint4)(0)
                                 : PER_CHUNK == 4 ? as_uint4(WeightAt(weights, at))
                                                  : ((global const uint4*)weights)[at];
#endif
    }
    for (within += CHUNKS; !POINTWISE && within >= tap_chunks; within -= tap_chunks) {
      if (++tap_x == g->size_x) tap_x = 0, ++tap_y;
    }

    if (chunk >= first_chunk + ahead) MultiplyTiles(tiles + stage * STAGE_CHUNKS, id, sums);

#if IS_ASYNC
    CommitCopies();
    AwaitAllButLastGroup();
#else
    UNROLL for (int i = 0; i < PIXEL_LOADS; ++i) * PIXEL_SLOT(i) = fetched[i];
    UNROLL for (int i = 0; i < WEIGHT_LOADS; ++i) {
      const int n = i * GROUP_SIZE + id;
      if (n < BLOCK_CHANNELS * CHUNKS) *WEIGHT_SLOT(n) = fetched[PIXEL_LOADS + i];
    }
#endif
    barrier(CLK_LOCAL_MEM_FENCE);
  }
#if IS_ASYNC
  CommitCopies();
  AwaitAllButLastGroup();
  barrier(CLK_LOCAL_MEM_FENCE);
#endif

  // The sums change hands through local memory, so that neighbours write neighbouring slices.
  const int across = BLOCK_CHANNELS / 4, down = GROUP_SIZE / across;
  const int slice = first_channel / 4 + id % across, left = group_channels - slice * 4;
  const int channel = group * group_channels + slice * 4;
  NO_UNROLL for (int l = 0; l < layers; ++l) {
    const int first = first_pixel + l * LAYER_PIXELS + id / across;
    StoreLayer(sums[0], id, (local Scalar*)tiles);
    UNROLL for (int c = 0; c < COLUMNS; ++c) sums[0][c] = sums[LAYERS - 1][c];
    // All at once, so that they wait for memory together.
    Vec added[COLUMNS];
    UNROLL for (int i = 0; i < COLUMNS; ++i) {
      added[i] = parts == 1 && left > 0 ? ResidualAt(layer, residual, 0, min(first + i * down, pixels - 1), channel, Room(left)) : (Vec)(0);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int i = 0; i < COLUMNS; ++i) {
      const int pixel = first + i * down;
      if (pixel >= pixels || left <= 0) continue;
      const Number sum = AsNumber(tiles[(id / across + i * down) * (SUMS_PITCH / 4) + id % across]);
      if (parts > 1) {
        partials[((part * pixels + pixel) * groups + group) * slices + slice] = sum;
      } else {
        Put(sum, added[i], layer, header, group * slices + slice, output, pixel, channel, Room(left));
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
    UNROLL_BY(4) for (int part = 0; part < parts; ++part) sum +=
        partials[part * pixels * groups * slices + UNIT];
    Put(sum, added, layer, header, slice, output, pixel, channel, Room(left));
  }
}
