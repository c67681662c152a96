// The time steps of a recurrent layer. CELL is Recurrent::Cell, with GATES gates, and FUNCTION is
// the candidate's activation. A unit is one row in one direction, through all time steps.
//
// Each step reads the previous state from the output. Meanwhile the last output holds an LSTM's
// cell, or a GRU's state after the reset.

enum { $kPlain, $kGru, $kGruResetAfter, $kLstm };

typedef struct {
  TensorRef tensor;
  int item_stride;
} $Operand;

typedef struct {
  $Operand gates, weights, extras, first_state, first_cell, lengths, states, last_state, last_cell;
  int steps, rows, units, directions, backward, first_state_rows, first_cell_rows;
  float low, high;
} $Arguments;

INLINE Sink $Place(Buffers buffers, $Operand operand, int item) {
  return Output(buffers, operand.tensor) + item * operand.item_stride;
}

INLINE Vec $Squash(Vec a) { return FUNCTION; }
INLINE Vec $Gate(Vec a) { return 1.0f / (1.0f + Exp(-a)); }

// Adds `state` times the weights of `count` gates.
INLINE void $AddWeighted(Vec* sums, const int count, Source state, Source weights, int units) {
  NO_UNROLL for (int k = 0; k < units; ++k, weights += GATES * units) {
    UNROLL for (int g = 0; g < GATES; ++g) {
      if (g < count) sums[g] += LoadOne(state + k) * Load(weights + g * units);
    }
  }
}

INLINE void $Advance(Source gates, Source weights, Source extras, Source last, Sink state,
                     Sink cell, int units, float low, float high) {
#define SUM(g) (Load(gates + (g)*units + j) + sums[g])
#define LIMITED(value) Clamp(value, low, high)
  NO_UNROLL for (int j = 0; CELL == $kGru && j < units; j += LANES) {
    Vec reset = Load(gates + units + j);
    $AddWeighted(&reset, 1, last, weights + units + j, units);
    StoreUpTo($Gate(LIMITED(reset)) * Load(last + j), cell + j, units - j);
  }
  NO_UNROLL for (int j = 0; j < units; j += LANES) {
    Vec sums[4] = {0, 0, 0, 0}, next;
    $AddWeighted(sums, CELL == $kGru ? 1 : GATES, last, weights + j, units);
    if (CELL == $kPlain) {
      next = $Squash(LIMITED(SUM(0)));
    } else if (CELL == $kLstm) {
      Vec kept = Load(cell + j);
      kept = $Gate(LIMITED(SUM(2) + Load(extras + 2 * units + j) * kept)) * kept +
             $Gate(LIMITED(SUM(0) + Load(extras + j) * kept)) * $Squash(LIMITED(SUM(3)));
#ifdef CELL_LIMIT
      kept = Clamp(kept, -CELL_LIMIT, CELL_LIMIT);
#endif
      next = $Gate(LIMITED(SUM(1) + Load(extras + units + j) * kept)) * $Squash(kept);
      StoreUpTo(kept, cell + j, units - j);
    } else {
      if (CELL == $kGru) $AddWeighted(sums + 2, 1, cell, weights + 2 * units + j, units);
      sums[2] += Load(extras + j);
      if (CELL == $kGruResetAfter) sums[2] *= $Gate(LIMITED(SUM(1)));
      const Vec update = $Gate(LIMITED(SUM(0)));
      next = (1.0f - update) * $Squash(LIMITED(SUM(2))) + update * Load(last + j);
    }
    StoreUpTo(next, state + j, units - j);
  }
#undef SUM
#undef LIMITED
}

// Copies a line, or with no `from` clears it.
INLINE void $SetLine(Sink to, Source from, int units) {
  NO_UNROLL for (int j = 0; j < units; j += LANES)
      StoreUpTo(from ? Load(from + j) : (Vec)(0), to + j, units - j);
}

STEP $Run(global const $Arguments* arguments, Buffers buffers, int first_unit, int end_unit) {
  const $Arguments args = *arguments;
  const int units = args.units, lines = args.directions * args.rows;
  for (int unit = first_unit; unit < end_unit; ++unit) {
    const int item = unit / lines, line = unit % lines;
    const int way = line / args.rows, row = line % args.rows;
#if HAS_LENGTHS
    const View lengths = ViewOf(buffers, args.lengths.tensor);
    const int length =
        clamp(LoadIntegers(lengths, item * args.lengths.item_stride + row, TYPE_5).s0, 0L,
              (long)args.steps);
#else
    const int length = args.steps;
#endif
    Sink states = $Place(buffers, args.states, item) + line * units;
    Sink cell = $Place(buffers, args.last_cell, item) + line * units;
    Source last =
        $Place(buffers, args.first_state, item) + (args.first_state_rows == 1 ? way : line) * units;
    $SetLine(
        cell,
        $Place(buffers, args.first_cell, item) + (args.first_cell_rows == 1 ? way : line) * units,
        units);
    NO_UNROLL for (int i = 0; i < length; ++i) {
      const int step = way == 1 || args.backward ? length - 1 - i : i;
      Sink state = states + step * lines * units;
      $Advance($Place(buffers, args.gates, item) +
                   ((step * args.rows + row) * args.directions + way) * GATES * units,
               $Place(buffers, args.weights, item) + way * units * GATES * units,
               $Place(buffers, args.extras, item) + way * 3 * units, last, state, cell, units,
               args.low, args.high);
      last = state;
    }
    NO_UNROLL for (int step = length; step < args.steps; ++step)
        $SetLine(states + step * lines * units, 0, units);
    $SetLine($Place(buffers, args.last_state, item) + line * units, length > 0 ? last : 0, units);
    if (CELL != $kLstm || length == 0) $SetLine(cell, 0, units);
  }
}
