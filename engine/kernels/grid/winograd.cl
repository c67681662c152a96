// The transforms around Winograd's matrix products, which conv.cl computes with a group for each
// position. Scratch memory holds [patch][position][channel], for a block of patches. A unit is a
// slice of one line of a patch, since a whole patch would take 144 registers.

#include "grid/layer.cl"
#include "winograd.cl"

typedef struct {
  Layer layer;
  TensorRef scratch;
  int first_patch, channels;  // The input's, or with IS_OUTPUT the output's.
  Geometry geometry;
} Arguments;

// values[index], without the memory that indexing would take.
INLINE Vec Picked(const Vec* values, const int count, int index) {
  Vec value = values[0];
  // A branch or a scalar condition would be turned back into indexing.
  UNROLL for (int i = 1; i < count; ++i) value =
      bitselect(value, values[i], as_float4((Ints)(-(i == index))));
  return value;
}

kernel void run(STEP, LAYER_PARAMETERS, BUFFER(scratch)) {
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
    Finish(Picked(transformed, SIDE, j), &args->layer, weights_data + args->layer.weights.offset,
           cell.channel / 4, PASS(residual), PASS(output),
           corner.image * g->out_height + corner.y + cell.column, corner.x + j, cell.channel,
           cell.room);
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
