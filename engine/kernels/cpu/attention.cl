// Attention with an online softmax. A unit is up to three vectors of one head's queries, with a
// query in each lane. Both products then broadcast single elements of K and V, which need no
// packing, and the softmax needs no sums across lanes. Keys are taken 48 at a time, and a register
// tile has ROWS keys or ROWS columns of V.

#include "ops/attention.cl"

typedef $Attention $Arguments;

#define KEY_BLOCK 48
#define WHOLE(count) (((count) + 15) / 16 * 16)
#define FOR_QUERIES(v) FOR_UP_TO(3, v, width)
#define FOR_TILE(r) UNROLL for (int r = 0; r < ROWS; ++r)

// Arrays have three vectors for each column or key.
typedef struct {
  Vec queries[WHOLE(DEPTH) * 3], sums[WHOLE(VALUE_DEPTH) * 3], scores[KEY_BLOCK * 3];
  Vec peaks[3], totals[3], decays[3];
  Ints first_seen[3], last_seen[3];
  int rows, width;
} $Block;

// Transposes the unit's rows of a matrix, from its first `columns`. Lanes past the end repeat the
// last row. The result is scaled, or with `adds` added to `to`.
STEP $ReadColumns(const $Block* block, Source matrix, long stride, int columns, float scale,
                  bool adds, Vec* to) {
  NO_UNROLL for (int v = 0; v < block->width; ++v) {
    NO_UNROLL for (int column = 0; column < columns; column += LANES) {
      Vec square[LANES];
      UNROLL for (int i = 0; i < LANES; ++i) square[i] =
          Load(matrix + min(v * LANES + i, block->rows - 1) * stride + column);
      TransposeSquare(square);
      Vec* own = to + column * 3 + v;
      UNROLL for (int i = 0; i < LANES; ++i) own[i * 3] =
          adds ? own[i * 3] + square[i] : square[i] * scale;
    }
  }
}

STEP $WriteResults(const $Block* block, Sink output, long stride) {
  NO_UNROLL for (int v = 0; v < block->width; ++v) {
    const Vec total = block->totals[v], factor = 1.0f / total;
    NO_UNROLL for (int column = 0; column < VALUE_DEPTH; column += LANES) {
      Vec square[LANES];
      UNROLL for (int i = 0; i < LANES; ++i) {
        square[i] = block->sums[(column + i) * 3 + v] * factor;
        if (ZEROES_NANS) square[i] = total > 0 ? square[i] : (Vec)(0);
      }
      TransposeSquare(square);
      const int room = VALUE_DEPTH % LANES == 0 ? LANES : VALUE_DEPTH - column;
      FOR_UP_TO(LANES, i, block->rows - v * LANES)
      StoreUpTo(square[i], output + (v * LANES + i) * stride + column, room);
    }
  }
}

INLINE void $Score($Block* block, const int width, Source key, long stride, int count, Source value,
                   long value_stride) {
  NO_UNROLL for (int first = 0; first < count; first += ROWS) {
    Vec tile[ROWS * 3];
    Source lines[ROWS];
    FOR_TILE(r) {
      lines[r] = key + min(first + r, count - 1) * stride;
      FOR_QUERIES(v) tile[r * 3 + v] = 0;
      // Rows lie too far apart for the hardware's prefetcher.
      UNROLL for (int d = 0; d < DEPTH; d += 16) PREFETCH_NEAR(lines[r] + ROWS * stride + d);
      UNROLL for (int d = 0; d < VALUE_DEPTH; d += 16)
          PREFETCH(value + (first + r) * value_stride + d);
    }
    const Vec* queries = block->queries;
    NO_UNROLL for (size_t d = 0; d < DEPTH; ++d, queries += 3) {
      FOR_TILE(r) {
        const Vec element = (Vec)(LoadOne(lines[r] + d));
        FOR_QUERIES(v) tile[r * 3 + v] += element * queries[v];
      }
    }
    FOR_TILE(r) { FOR_QUERIES(v) block->scores[(first + r) * 3 + v] = tile[r * 3 + v]; }
  }
}

// Turns the scores into weights, relative to each query's largest score so far.
INLINE void $Weigh($Block* block, const int width, int count) {
  Vec peaks[3], baselines[3], totals[3];
  FOR_QUERIES(v) peaks[v] = block->peaks[v];
  NO_UNROLL for (int k = 0; k < count; ++k) {
    FOR_QUERIES(v) peaks[v] = Max(peaks[v], block->scores[k * 3 + v]);
  }
  FOR_QUERIES(v) {
    baselines[v] = $Baseline(peaks[v]);
    block->decays[v] = ExpOfNegative(block->peaks[v] - baselines[v]);
    block->peaks[v] = peaks[v];
    totals[v] = 0;
  }
  NO_UNROLL for (int k = 0; k < count; ++k) {
    FOR_QUERIES(v) {
      block->scores[k * 3 + v] = ExpOfNegative(block->scores[k * 3 + v] - baselines[v]);
      totals[v] += block->scores[k * 3 + v];
    }
  }
  FOR_QUERIES(v) block->totals[v] = block->totals[v] * block->decays[v] + totals[v];
}

// The last tile may read past a row, into columns that are never written out.
INLINE void $SumValues($Block* block, const int width, Source value, long stride, int count) {
  NO_UNROLL for (int column = 0; column < VALUE_DEPTH; column += ROWS) {
    Vec tile[ROWS * 3];
    FOR_TILE(r) { FOR_QUERIES(v) tile[r * 3 + v] = 0; }
    Source line = value + column;
    const Vec* weights = block->scores;
    NO_UNROLL for (int k = 0; k < count; ++k, line += stride, weights += 3) {
      FOR_TILE(r) {
        const Vec element = (Vec)(LoadOne(line + r));
        FOR_QUERIES(v) tile[r * 3 + v] += element * weights[v];
      }
    }
    Vec* sums = block->sums + column * 3;
    FOR_TILE(r) {
      FOR_QUERIES(v) sums[r * 3 + v] = sums[r * 3 + v] * block->decays[v] + tile[r * 3 + v];
    }
  }
}

STEP $AddMask(const $Block* block, Source mask, long row_stride, long column_stride, int count,
              Vec* to) {
  if (row_stride != 0 && column_stride != 0) {
    $ReadColumns(block, mask, row_stride, count, 1, true, to);
    return;
  }
  Vec by_query[3 * LANES];
  if (row_stride != 0) $ReadColumns(block, mask, row_stride, 1, 1, false, by_query);
  NO_UNROLL for (int k = 0; k < count; ++k) {
    UNROLL for (int v = 0; v < 3; ++v) to[k * 3 + v] +=
        row_stride != 0 ? by_query[v] : (Vec)(mask[k * column_stride]);
  }
}

typedef global const int* $Positions;

#if HIDES_KEYS

STEP $ReadBounds($Block* block, $Positions bounds, long stride, Ints* to) {
  int lanes[3 * LANES];
  NO_UNROLL for (int i = 0; i < 3 * LANES; ++i) lanes[i] = bounds[min(i, block->rows - 1) * stride];
  UNROLL for (int v = 0; v < 3; ++v) to[v] = VLOAD(v, lanes);
}

// Whether any lane is true.
INLINE bool $Any(Ints lanes) {
  const int4 four = FOLD_TO_FOUR(PLUS, lanes);
  return four.x + four.y + four.z + four.w != 0;
}

// Returns 1 if the queries see all of these keys, and -1 if the keys would all get the weight 0.
INLINE int $Visibility(const $Block* block, $Positions positions, long stride, int count,
                       float fill) {
  int least = INT_MAX, most = INT_MIN;
  for (int k = 0; k < (stride != 0 ? count : 1); ++k)
    least = min(least, positions[k]), most = max(most, positions[k]);
  Ints misses = 0, matters = 0;
  NO_UNROLL for (int v = 0; v < block->width; ++v) {
    misses |= block->first_seen[v] > least | block->last_seen[v] < most;
    matters |= block->first_seen[v] <= most & block->last_seen[v] >= least;
    // A finite fill counts for a query that has seen no key.
    if (fill > -INFINITY) matters |= block->peaks[v] <= fill / 2;
  }
  return !$Any(misses) ? 1 : fill < -1e30f && !$Any(matters) ? -1 : 0;
}

#endif

// `biases` needs HAS_MASK, and `positions` HIDES_KEYS.
STEP $ApplyMask($Block* block, const Vec* biases, $Positions positions, long stride, int count,
                float fill) {
  NO_UNROLL for (int k = 0; k < count; ++k) {
    UNROLL for (int v = 0; v < 3; ++v) {
      Vec term = HAS_MASK ? biases[k * 3 + v] : (Vec)(0);
#if HIDES_KEYS
      const int position = positions[k * stride];
      const Ints is_seen = block->first_seen[v] <= position & block->last_seen[v] >= position;
      term = is_seen ? term : HIDDEN_TERM(term, fill);
#endif
      block->scores[k * 3 + v] = MASKED(block->scores[k * 3 + v], term);
    }
  }
}

// A row of one matrix of tensor number `n`.
INLINE Sink $RowOf(global const $Arguments* args, Buffers buffers, TensorRef tensor, int matrix,
                   const int n, long row) {
  return Output(buffers, tensor) + $MatrixStart(args, matrix, n) + row * args->row_strides[n];
}

#define FOR_WIDTH(function, ...)      \
  if (block.width == 3) {             \
    function(&block, 3, __VA_ARGS__); \
  } else if (block.width == 2) {      \
    function(&block, 2, __VA_ARGS__); \
  } else {                            \
    function(&block, 1, __VA_ARGS__); \
  }

STEP $Run(global const $Arguments* args, Buffers buffers, int first_unit, int end_unit) {
  const int vectors = (args->queries + LANES - 1) / LANES, blocks = (vectors + 2) / 3;
  const int keys = args->keys;
  const long key_stride = args->row_strides[1], value_stride = args->row_strides[2];
  $Block block;
  // Unused vectors are computed along with the others, and must not be slow subnormal numbers.
  NO_UNROLL for (int i = 0; i < KEY_BLOCK * 3; ++i) block.scores[i] = 0;
  for (int unit = first_unit; unit < end_unit; ++unit) {
    // Blocks are as even as they can be, since a narrow one is slow.
    const int matrix = unit / blocks, index = unit % blocks;
    const int row = (index * (vectors / blocks) + min(index, vectors % blocks)) * LANES;
    block.width = vectors / blocks + (index < vectors % blocks);
    block.rows = min(block.width * LANES, args->queries - row);
    Source key = $RowOf(args, buffers, args->key, matrix, 1, 0),
           value = $RowOf(args, buffers, args->value, matrix, 2, 0);
    $ReadColumns(&block, $RowOf(args, buffers, args->query, matrix, 0, row), args->row_strides[0],
                 DEPTH, args->scale, false, block.queries);
    UNROLL for (int v = 0; v < 3; ++v) block.peaks[v] = -INFINITY, block.totals[v] = 0;
    NO_UNROLL for (int i = 0; i < WHOLE(VALUE_DEPTH) * 3; ++i) block.sums[i] = 0;
#if HAS_MASK
    Source mask = $RowOf(args, buffers, args->mask, matrix, 3, row);
#endif
#if HIDES_KEYS
    $Positions positions = ($Positions)$RowOf(args, buffers, args->positions, matrix, 4, 0);
    $ReadBounds(&block, ($Positions)$RowOf(args, buffers, args->first_seen, matrix, 5, row),
                args->row_strides[5], block.first_seen);
    $ReadBounds(&block, ($Positions)$RowOf(args, buffers, args->last_seen, matrix, 6, row),
                args->row_strides[6], block.last_seen);
#endif
    NO_UNROLL for (long first = 0; first < keys; first += KEY_BLOCK) {
      const int count = min(KEY_BLOCK, keys - (int)first);
#if HIDES_KEYS
      $Positions own = positions + first * args->position_stride;
      const int visibility = $Visibility(&block, own, args->position_stride, count, args->fill);
      if (visibility < 0) continue;
#else
      $Positions own = 0;
      const int visibility = 1;
#endif
      FOR_WIDTH($Score, key + first * key_stride, key_stride, count, value + first * value_stride,
                value_stride)
      // A plain addition needs no array between the mask and the scores.
      const bool only_adds = visibility > 0 && !(REPLACES_SCORES && HAS_MASK);
      Vec biases[HAS_MASK ? KEY_BLOCK * 3 : 1];
#if HAS_MASK
      NO_UNROLL for (int i = 0; i < KEY_BLOCK * 3 && !only_adds; ++i) biases[i] = 0;
      $AddMask(&block, mask + first * args->mask_column_stride, args->row_strides[3],
               args->mask_column_stride, count, only_adds ? block.scores : biases);
#endif
      if (!only_adds) $ApplyMask(&block, biases, own, args->position_stride, count, args->fill);
      FOR_WIDTH($Weigh, count)
      FOR_WIDTH($SumValues, value + first * value_stride, value_stride, count)
    }
    $WriteResults(&block, $RowOf(args, buffers, args->output, matrix, 7, row),
                  args->row_strides[7]);
  }
}
