// 3x3 convolution by Winograd's method. The inputs of a block of patches are transformed into
// scratch memory; a matrix product for each position gives one panel's sums; and those are
// transformed back.
//
// In `blocking`, a pixel is a patch. A panel of weights is the bias, then each position's input
// channels. After the last panel come zeros, for the padding.

#include "cpu/tile.cl"
#include "winograd.cl"

typedef struct {
  Layer layer;
  Blocking blocking;
  int depth, padded_depth;
  Geometry geometry;
} $Arguments;

// Writes `padded_depth` floats for each position.
STEP $StagePatch(global const $Arguments* args, Source input, Source zeros, int patch, Sink stage) {
  const Geometry g = args->geometry;
  const $Corner corner = $CornerOf(&args->geometry, patch);
  const long depth = args->depth, padded_depth = args->padded_depth;
  const long pitch = Pitch(args->layer.input, args->layer.groups * depth);
  Source pixels[POINTS][POINTS];
  NO_UNROLL for (int i = 0; i < POINTS; ++i) {
    const int y = corner.y - g.pad_top + i;
    UNROLL for (int j = 0; j < POINTS; ++j) {
      const int x = corner.x - g.pad_left + j;
      const bool inside = (uint)y < (uint)g.in_height && (uint)x < (uint)g.in_width;
      pixels[i][j] =
          inside ? input + ((corner.image * g.in_height + y) * g.in_width + x) * pitch : zeros;
    }
  }
  NO_UNROLL for (long next = 0; next < depth; next += LANES) {
    const long channel = min(next, depth - LANES);
    Vec halfway[POINTS][POINTS], d[POINTS], r[POINTS];
    NO_UNROLL for (int i = 0; i < POINTS; ++i) {
      UNROLL for (int j = 0; j < POINTS; ++j) d[j] = Load(pixels[i][j] + channel);
      $TransformInputs(d, r);
      UNROLL for (int j = 0; j < POINTS; ++j) halfway[j][i] = r[j];
    }
    Sink to = stage + channel;
    NO_UNROLL for (int j = 0; j < POINTS; ++j) {
      $TransformInputs(halfway[j], r);
      UNROLL for (int i = 0; i < POINTS; ++i, to += padded_depth) Store(r[i], to);
    }
  }
}

// `sums` has VECS vectors for each position.
STEP $FinishPatch(global const $Arguments* args, Weights sums, Weights bias, int patch, Panel panel,
                  int width, const Destination* destination) {
  const Destination to = *destination;
  const $Corner corner = $CornerOf(&args->geometry, patch);
  const int out_height = args->geometry.out_height, out_width = args->geometry.out_width;
  const int rows = min(SIDE, out_height - corner.y);
  NO_UNROLL for (int v = 0; v < width; ++v) {
    Vec halfway[SIDE][POINTS], m[POINTS], y[SIDE];
    NO_UNROLL for (int j = 0; j < POINTS; ++j) {
      UNROLL for (int i = 0; i < POINTS; ++i) m[i] = sums[(j * POINTS + i) * VECS + v];
      $TransformSums(m, y);
      UNROLL for (int i = 0; i < SIDE; ++i) halfway[i][j] = y[i];
    }
    const Panel vector = {0, ChannelOf(panel, v, width)};
    long pixel = (corner.image * out_height + corner.y) * out_width + corner.x;
    NO_UNROLL for (int i = 0; i < rows; ++i, pixel += out_width) {
      $TransformSums(halfway[i], y);
      UNROLL for (int j = 0; j < SIDE; ++j) y[j] += bias[v];
      $Finish(y, SIDE, 1, out_width - corner.x, pixel, vector, &to);
    }
  }
}

// Recovers one of an axis's three taps from the transformed weights u(0) to u(POINTS - 1).
#if SIDE == 2
#define TAP(k, u) ((k) == 0 ? -u(0) : (k) == 1 ? u(1) - u(2) : u(3))
#else
#define TAP(k, u) \
  ((k) == 0 ? P * P * Q * Q * u(0) : (k) == 1 ? P * (P * P - Q * Q) * (u(1) - u(2)) : u(5))
#endif

INLINE Vec $TapDown(Weights weights, long stride, int ky) {
#define DOWN(i) weights[(i)*stride]
  return TAP(ky, DOWN);
#undef DOWN
}

INLINE Vec $Tap(Weights weights, long stride, int ky, int kx) {
#define ACROSS(j) $TapDown(weights + (j)*POINTS * stride, stride, ky)
  return TAP(kx, ACROSS);
#undef ACROSS
}
#undef TAP

// An infinity or a NaN spoils all channels at each position that it enters. These five positions
// cover every input but the four corners, which reach only the outputs that they should.
INLINE bool $IsSpoiled(Weights sums) {
#define SUM(j, i) sums[((j)*POINTS + (i)) * VECS].x
  const float total = SUM(1, 1) + SUM(0, 1) + SUM(POINTS - 1, 1) + SUM(1, 0) + SUM(1, POINTS - 1);
#undef SUM
  return !(total > -INFINITY && total < INFINITY);
}

// Direct convolution for a spoiled patch, so that only the windows with that input are affected.
STEP $ConvolvePatch(global const $Arguments* args, Source input, Weights bias, int patch,
                    Panel panel, int width, const Destination* to) {
  const Geometry g = args->geometry;
  const $Corner corner = $CornerOf(&args->geometry, patch);
  const long depth = args->depth, pitch = Pitch(args->layer.input, args->layer.groups * depth);
  NO_UNROLL for (int i = 0; i < SIDE * SIDE * width; ++i) {
    const int v = i / (SIDE * SIDE), y = corner.y + i / SIDE % SIDE, x = corner.x + i % SIDE;
    if (y >= g.out_height || x >= g.out_width) continue;
    Vec sum = bias[v];
    bool is_all_nan = false;
    NO_UNROLL for (int tap = 0; tap < 9; ++tap) {
      const int row = y - g.pad_top + tap / 3, column = x - g.pad_left + tap % 3;
      if ((uint)row >= (uint)g.in_height || (uint)column >= (uint)g.in_width) continue;
      Source pixel = input + ((corner.image * g.in_height + row) * g.in_width + column) * pitch;
      NO_UNROLL for (long c = 0; c < depth && !is_all_nan; ++c) {
        sum += LoadOne(pixel + c) * $Tap(bias + (1 + c) * VECS + v, depth * VECS, tap / 3, tap % 3);
        is_all_nan = sum.x != sum.x && SumOfLanes(sum == sum ? (Vec)(1) : (Vec)(0)) == 0;
      }
    }
    const Panel vector = {0, ChannelOf(panel, v, width)};
    $FinishSlowly(&sum, 1, 1, 1, (corner.image * g.out_height + y) * g.out_width + x, vector, to);
  }
}

INLINE void $MultiplyTile(Source staged, long patch_size, const int height, const int width,
                          int rows, Weights weights, int depth, global const char* ahead,
                          int ahead_step, global Vec* to) {
  Vec sums[ROWS * VECS];
  Source patches[ROWS];
  FOR_SUMS(i, height * width) sums[i] = 0;
  FOR_ROWS(r, height) patches[r] = staged + min(r, rows - 1) * patch_size;
  $Accumulate(sums, height, width, patches, weights, depth, ahead, ahead_step);
  FOR_ROWS(r, height) {
    FOR_VECTORS(v, width) to[r * POINTS * POINTS * VECS + v] = sums[r * width + v];
  }
}

INLINE void $Multiply(global const $Arguments* args, Source stage, long patch_size, int patches,
                      const int width, Weights weights, global Vec* sums) {
  const int depth = args->depth, ahead_step = PREFETCH_STEP(patches);
  for (int position = 0; position < POINTS * POINTS; ++position, weights += depth * VECS) {
    global const char* ahead = (global const char*)(weights + max(depth, 256) * VECS);
    for (int i = 0; i < patches; i += ROWS, ahead += depth * ahead_step) {
      Source staged = stage + i * patch_size + position * args->padded_depth;
      global Vec* to = sums + (i * POINTS * POINTS + position) * VECS;
      if (patches - i > FEW_ROWS) {
        $MultiplyTile(staged, patch_size, ROWS, width, patches - i, weights, depth, ahead,
                      ahead_step, to);
      } else {
        $MultiplyTile(staged, patch_size, FEW_ROWS, width, patches - i, weights, depth, ahead,
                      ahead_step, to);
      }
    }
  }
}

STEP $Run(global const $Arguments* args, Buffers buffers, int unit, int end_unit) {
  const Destination to = DestinationOf(&args->layer, buffers);
  const int panels = args->blocking.panels, groups = args->layer.groups;
  const int group_panels = panels / groups;
  const int panel_size = (1 + POINTS * POINTS * args->depth) * VECS;
  // One extra cache line keeps patches from competing for the same cache sets.
  const long patch_size = POINTS * POINTS * args->padded_depth + 16;
  Weights weights = Packed(buffers, args->layer.weights);
  Sink stage = (Sink)Scratch(buffers);
  global Vec* sums = (global Vec*)(stage + args->blocking.block_pixels * patch_size);
  while (unit < end_unit) {
    const Block block = TakeBlock(&args->blocking, &unit, end_unit);
    const int first = block.first_pixel, patches = block.end_pixel - first;
    for (int panel = block.first_panel; panel < block.end_panel; ++panel) {
      const int group = panel / group_panels, in_group = panel % group_panels;
      Source input = Input(buffers, args->layer.input) + group * args->depth;
      for (int i = 0; i < patches && *ScratchLabel(buffers) != first * groups + group; ++i)
        $StagePatch(args, input, (Source)(weights + panels * panel_size), first + i,
                    stage + i * patch_size);
      *ScratchLabel(buffers) = first * groups + group;
      Weights bias = weights + panel * panel_size;
      const int width = in_group == group_panels - 1 ? LAST_VECS : VECS;
      if (width == VECS) {
        $Multiply(args, stage, patch_size, patches, VECS, bias + VECS, sums);
      } else {
        $Multiply(args, stage, patch_size, patches, LAST_VECS, bias + VECS, sums);
      }
      const Panel channels = PanelOf(group, args->layer.channels / groups, in_group * VECS, width);
      for (int i = 0; i < patches; ++i) {
        Weights own = sums + i * POINTS * POINTS * VECS;
        if ($IsSpoiled(own)) {
          $ConvolvePatch(args, input, bias, first + i, channels, width, &to);
        } else {
          $FinishPatch(args, own, bias, first + i, channels, width, &to);
        }
      }
    }
  }
}
