// The transforms around Winograd's matrix products, which conv.cl computes with a group for each
// position. Scratch memory holds [patch][position][channel], for a block of patches. A unit is a
// slice of one line of a patch, since a whole patch would take 144 registers.

#include "gpu/layer.cl"
#include "winograd.cl"

typedef struct {
  Layer layer;
  TensorRef scratch;
  int first_patch, channels;  // The input's, or with IS_OUTPUT the output's.
  Geometry geometry;
  TensorRef taps;  // The weights as the graph has them.
  int depth;
} Arguments;

// values[index], without the spill to memory that dynamic indexing would cause.
INLINE Vec Picked(const Vec* values, const int count, int index) {
  Vec value = values[0];
  // A branch or a scalar condition would be turned back into indexing.
  UNROLL for (int i = 1; i < count; ++i) value =
      bitselect(value, values[i], as_float4((Ints)(-(i == index))));
  return value;
}

// An infinity or a NaN spoils a patch in all channels. Direct sums confine it to its windows.
INLINE Vec PlainSum(global const Arguments* args, SOURCE(input), global char* taps, int image,
                    int y, int x, int channel) {
  global const Geometry* g = &args->geometry;
  Vec sum = 0;
  NO_UNROLL for (int tap = 0; tap < 9; ++tap) {
    const int row = y - g->pad_top + tap / 3, column = x - g->pad_left + tap % 3;
    if ((uint)row >= (uint)g->in_height || (uint)column >= (uint)g->in_width) continue;
    NO_UNROLL for (int c = 0; c < args->depth && any(sum == sum); c += 4) {
      const int room = Room(args->depth - c);
      const Vec values =
          ReadFactor(PASS(input), SpotOf(input, image * g->in_height + row, column, c), room);
#define PRODUCT(lane)            \
  SumOfLanes(values* Load_float( \
      taps, (min(channel + (lane), args->channels - 1) * 9 + tap) * args->depth + c, room))
      sum += (Vec)(PRODUCT(0), PRODUCT(1), PRODUCT(2), PRODUCT(3));
    }
  }
  return sum;
}

kernel void run(STEP, LAYER_PARAMETERS, BUFFER(scratch), BUFFER(taps)) {
  if (UNIT >= end_unit) return;
  global const Arguments* args = ARGUMENTS;
  const Geometry geometry = args->geometry, *g = &geometry;
  const int channels = args->channels;
  const Cell cell = CellOf(UNIT, IS_OUTPUT ? SIDE : POINTS, channels);
  const $Corner corner = $CornerOf(&args->geometry, args->first_patch + cell.row);
  global char* staged = scratch_data + args->scratch.offset;
#define POSITION(j, i) (((cell.row * POINTS + (j)) * POINTS + (i)) * channels + cell.channel)
  Vec line[POINTS], halfway[POINTS], transformed[POINTS];
#if IS_OUTPUT
  if (corner.y + cell.column >= g->out_height) return;
  UNROLL for (int j = 0; j < POINTS; ++j) {
    UNROLL for (int i = 0; i < POINTS; ++i) line[i] = Load_float(staged, POSITION(j, i), cell.room);
    $TransformSums(line, transformed);
    halfway[j] = Picked(transformed, SIDE, cell.column);
  }
  $TransformSums(halfway, transformed);
  OUTPUT_VIEWS(g->out_width);
  NO_UNROLL for (int j = 0; j < min(SIDE, g->out_width - corner.x); ++j) {
    Vec sum = Picked(transformed, SIDE, j);
    if (!isfinite(sum.x)) {
      PIXEL_VIEW(input, args->layer.input, g->in_width, args->depth);
      sum = PlainSum(args, PASS(input), taps_data + args->taps.offset, corner.image,
                     corner.y + cell.column, corner.x + j, cell.channel);
    }
    Finish(sum, &args->layer, weights_data + args->layer.weights.offset, cell.channel / 4,
           PASS(residual), PASS(output), corner.image * g->out_height + corner.y + cell.column,
           corner.x + j, cell.channel, cell.room);
  }
#else
  PIXEL_VIEW(input, args->layer.input, g->in_width, channels);
  UNROLL for (int i = 0; i < POINTS; ++i) {
    const int y = corner.y - g->pad_top + i;
    UNROLL for (int j = 0; j < POINTS; ++j) {
      const int x = corner.x - g->pad_left + j;
      const Spot spot = SpotOf(input, corner.image * g->in_height + y, x, cell.channel);
      line[j] = (uint)y < (uint)g->in_height && (uint)x < (uint)g->in_width
                    ? ReadFactor(PASS(input), spot, cell.room)
                    : (Vec)(0);
    }
    $TransformInputs(line, transformed);
    halfway[i] = Picked(transformed, POINTS, cell.column);
  }
  $TransformInputs(halfway, transformed);
  UNROLL for (int i = 0; i < POINTS; ++i)
      Store_float(transformed[i], staged, POSITION(cell.column, i), cell.room);
#endif
}
