// Shared by the kernels with weights.
//
// They compute vectors of output channels. If the channels do not fill the last vector, it starts
// early and recomputes some, so that no store is partial. Only an IS_NARROW layer, with fewer
// channels than one vector, has partial stores.

// Loops over a tile, whose size is a constant argument. The bounds must be plain constants, or LLVM
// unrolls the loops in part before it knows the size, and the tile ends up in memory.
#define FOR_UP_TO(bound, i, count) UNROLL for (int i = 0; i < bound; ++i) if (i < (count))
#define FOR_ROWS(i, count) FOR_UP_TO(ROWS, i, count)
#define FOR_VECTORS(i, count) FOR_UP_TO(VECS, i, count)
#define MOST_SUMS ((ROWS * VECS + 3) / 4 * 4)
#define FOR_SUMS(i, count) FOR_UP_TO(MOST_SUMS, i, count)

typedef struct {
  Source residual;
  View output;
  long residual_pitch, output_pitch;
  int residual_channels, residual_is_last;
  int room;  // Lanes to store.
  float low, high;
  int has_low, has_high;
} Destination;

INLINE Destination DestinationOf(global const Layer* layer, Buffers buffers) {
  const Destination to = {Input(buffers, layer->residual),
                          ViewOf(buffers, layer->output),
                          Pitch(layer->residual, layer->residual_channels),
                          Pitch(layer->output, layer->channels),
                          layer->residual_channels,
                          layer->residual_is_last,
                          min(layer->channels / layer->groups, LANES),
                          layer->low,
                          layer->high,
                          layer->low > -INFINITY,
                          layer->high < INFINITY};
  return to;
}

INLINE void StoreSteps(Ints steps, long at, int room, const Destination* to) {
  StoreInts(ClampLevels(steps, to->low, to->high, to->output.zero_point), to->output, at, room,
            QUINT8);
}

// Stores two consecutive pixels. AVX2 narrows two vectors as fast as one.
INLINE void StoreTwoSteps(Ints first, Ints second, long at, const Destination* to) {
#if IN_AVX && LANES == 8
  short16 both = __builtin_ia32_packssdw256(first, second);
  both = min(max(both, (short16)((int)to->low)), (short16)((int)to->high)) +
         (short)to->output.zero_point;
  const short16 bytes = both & (short)0xff;
  const long2 pixels =
      as_long2(__builtin_astype(__builtin_ia32_packuswb256(bytes, bytes), int8).s0415);
  STORE_VECTOR(long, pixels.x, global, to->output.data + at);
  STORE_VECTOR(long, pixels.y, global, to->output.data + at + to->output_pitch);
#else
  StoreSteps(first, at, LANES, to);
  StoreSteps(second, at + to->output_pitch, LANES, to);
#endif
}

// The channels at which a panel's first and last vectors start.
typedef struct {
  int first, last;
} Panel;

INLINE Panel PanelOf(int group, int group_channels, int first_vector, int vectors) {
  const int first = first_vector * LANES;
  const int last = min(first + (vectors - 1) * LANES, max(group_channels - LANES, 0));
  const Panel panel = {group * group_channels + first, group * group_channels + last};
  return panel;
}

INLINE int ChannelOf(Panel panel, const int vector, const int vectors) {
  return vector == vectors - 1 ? panel.last : panel.first + vector * LANES;
}

// How a matrix product is partitioned. With `by_pixel` a unit is a pixel in all panels. Otherwise
// it is a block of pixels in one panel, and consecutive units share their pixels.
typedef struct {
  int pixels, block_pixels, panels, by_pixel;
} Blocking;

typedef struct {
  int first_pixel, end_pixel, first_panel, end_panel;
} Block;

// Takes the next units that have the same pixels.
INLINE Block TakeBlock(global const Blocking* blocking, int* unit, int end_unit) {
  const int size = blocking->block_pixels, panels = blocking->panels;
  Block block = {*unit, min(*unit + size, end_unit), 0, panels};
  if (blocking->by_pixel) {
    *unit = block.end_pixel;
    return block;
  }
  block.first_pixel = *unit / panels * size;
  block.end_pixel = min(block.first_pixel + size, blocking->pixels);
  block.first_panel = *unit % panels;
  block.end_panel = min(panels, block.first_panel + end_unit - *unit);
  *unit += block.end_panel - block.first_panel;
  return block;
}

// The prefetch stride that loads the next panel's weights by the end of this panel's last tile.
#define PREFETCH_STEP(pixels) min(64, (int)sizeof(Vec) * VECS / (((pixels) + ROWS - 1) / ROWS) + 1)
