// The time steps of a recurrent layer. CELL is Recurrent::Cell, with GATES gates, and FUNCTION is
// the candidate's activation. A unit is a slice of one row's state in one direction.
//
// Each step is a round, which reads the previous state from the output. A GRU that resets first
// takes two rounds a step. Meanwhile the last output holds an LSTM's cell, or that GRU's state
// after the reset. One more round writes the last state.

enum { kPlain, kGru, kGruResetAfter, kLstm };

typedef struct {
  TensorRef tensor;
  int item_stride;
} Operand;

typedef struct {
  Operand gates, weights, extras, first_state, first_cell, lengths, states, last_state, last_cell;
  int steps, rows, units, directions, backward, first_state_rows, first_cell_rows;
  float low, high;
} Arguments;

INLINE Vec Squash(Vec a) { return FUNCTION; }
INLINE Vec Gate(Vec a) { return 1.0f / OnePlusExpOfMinus(a); }

INLINE Vec Weighted(global const float* state, global const float* weights, int units, int room) {
  Vec sum = 0;
  NO_UNROLL for (int k = 0; k < units; ++k) sum +=
      state[k] * Load_float((global const char*)weights, k * GATES * units, room);
  return sum;
}

#define FLOATS(name, start)                                                                  \
  ((global float*)ViewOf(name##_data, &args->name.tensor, 0, 0, inputs_start, outputs_start) \
       .data +                                                                               \
   item * args->name.item_stride + (start))
#define LOAD(floats) Load_float((global const char*)(floats), cell.channel, cell.room)
#define STORE(value, floats) Store_float(value, (global char*)(floats), cell.channel, cell.room)

kernel void run(STEP, INPUT(gates), INPUT(weights), INPUT(extras), INPUT(first_state),
                INPUT(first_cell), INPUT(lengths), OUTPUT(states), OUTPUT(last_state),
                OUTPUT(last_cell)) {
  if (UNIT >= end_unit) return;
  global const Arguments* args = ARGUMENTS;
  const int units = args->units, lines = args->directions * args->rows;
  const Cell cell = CellOf(UNIT, lines, units);
  const int item = cell.row, line = cell.column, way = line / args->rows, row = line % args->rows;
#if HAS_LENGTHS
  PIXEL_VIEW(lengths, args->lengths.tensor, 0, 0);
  const Spot spot = SpotAt(lengths, item * args->lengths.item_stride + row);
  const int length = clamp(ReadIntegers(PASS(lengths), spot, 1, TYPE_5).s0, 0, args->steps);
#else
  const int length = args->steps;
#endif
  const int done = CELL == kGru ? round_number / 2 : round_number;
  const bool is_backward = way == 1 || args->backward;
#define TIME(done) (is_backward ? length - 1 - (done) : (done))
#define STATE(time) FLOATS(states, ((time)*lines + line) * units)
  global float* kept = FLOATS(last_cell, line * units);
  if (done == args->steps) {
    STORE(length > 0 ? LOAD(STATE(TIME(length - 1))) : (Vec)(0), FLOATS(last_state, line * units));
    if (CELL != kLstm || length == 0) STORE((Vec)(0), kept);
    return;
  }
  if (done >= length) {
    STORE((Vec)(0), STATE(done));
    return;
  }

  global const float* gates =
      FLOATS(gates, ((TIME(done) * args->rows + row) * args->directions + way) * GATES * units);
  global const float* weights = FLOATS(weights, way * units * GATES * units + cell.channel);
  global const float* extras = FLOATS(extras, way * 3 * units);
  global const float* first =
      FLOATS(first_state, (args->first_state_rows == 1 ? way : line) * units);
#define WEIGHTED(g)                                                   \
  (done == 0 ? Weighted(first, weights + (g)*units, units, cell.room) \
             : Weighted(STATE(TIME(done - 1)), weights + (g)*units, units, cell.room))
#define SUM(g) (LOAD(gates + (g)*units) + WEIGHTED(g))
#define LIMITED(value) Clamp(value, args->low, args->high)
  const Vec last = done == 0 ? LOAD(first) : LOAD(STATE(TIME(done - 1)));
  Vec next;
  if (CELL == kPlain) {
    next = Squash(LIMITED(SUM(0)));
  } else if (CELL == kLstm) {
    Vec memory = done == 0
                     ? LOAD(FLOATS(first_cell, (args->first_cell_rows == 1 ? way : line) * units))
                     : LOAD(kept);
    memory = Gate(LIMITED(SUM(2) + LOAD(extras + 2 * units) * memory)) * memory +
             Gate(LIMITED(SUM(0) + LOAD(extras) * memory)) * Squash(LIMITED(SUM(3)));
#ifdef CELL_LIMIT
    memory = Clamp(memory, -CELL_LIMIT, CELL_LIMIT);
#endif
    next = Gate(LIMITED(SUM(1) + LOAD(extras + units) * memory)) * Squash(memory);
    STORE(memory, kept);
  } else if (CELL == kGru && round_number % 2 == 0) {
    STORE(Gate(LIMITED(SUM(1))) * last, kept);
    return;
  } else {
    const Vec carried = CELL == kGru
                            ? Weighted(kept, weights + 2 * units, units, cell.room) + LOAD(extras)
                            : (WEIGHTED(2) + LOAD(extras)) * Gate(LIMITED(SUM(1)));
    const Vec update = Gate(LIMITED(SUM(0)));
    next = (1.0f - update) * Squash(LIMITED(LOAD(gates + 2 * units) + carried)) + update * last;
  }
  STORE(next, STATE(TIME(done)));
}
