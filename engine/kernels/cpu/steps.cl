// The one kernel of a model's program. It runs steps from a table, each with one of the VARIANTS
// above. runner.cc writes the table and sizes the counters.
//
// With ON_HOST_CPU a launch runs many steps, with one work-item for each core. A launch for each
// step would put the driver's threads to sleep and wake them every time, which takes longer than a
// small layer does. The host may also call RunSteps itself, on its own threads, once a launch has
// told it the address. Without ON_HOST_CPU a launch is one step, and a work-item one chunk of it.

typedef struct {
  int variant;
  int units;
  int chunk_units;
  int arguments;  // Their offset in the table, in words.
} Step;

#include "cpu/barrier.cl"
#include "cpu/float_mode.cl"

STEP RunUnits(global const Step* step, int first, int end, global const int* table,
              Buffers buffers) {
  switch (step->variant) {
#define VARIANT(number, prefix, keeps_subnormals)                                                 \
  case number:                                                                                    \
    if (keeps_subnormals) SetFloatMode(KEEP_SUBNORMALS);                                          \
    prefix##Run((global const prefix##Arguments*)(table + step->arguments), buffers, first, end); \
    if (keeps_subnormals) SetFloatMode(FLUSH_SUBNORMALS);                                         \
    break;
    VARIANTS
  }
}

INLINE void RunChunk(global const Step* step, int chunk, global const int* table, Buffers buffers) {
  const int first = chunk * step->chunk_units;
  RunUnits(step, first, min(first + step->chunk_units, step->units), table, buffers);
}

#if ON_HOST_CPU

#include "cpu/row_tiles.cl"

// `counters` holds the number of finished chunks, then the number claimed from each share.
//
// Each work-item's share keeps a part of the image in one core's cache from layer to layer. A
// work-item that finishes its own steals from the others, so it only ever waits for chunks in
// progress. The driver may therefore run the work-items concurrently or in turn.
//
// Consecutive steps of one chunk each count as one chunk, which needs one barrier. Returns the
// number of steps done, at most `most`.
INLINE int ShareSteps(global const Step* step, int most, int self, int crew,
                      global Counter* counters, global const int* table, global char** buffers) {
  const int chunks = (step->units + step->chunk_units - 1) / step->chunk_units;
  int steps = 1;
  while (chunks == 1 && steps < most && step[steps].units <= step[steps].chunk_units) ++steps;
  // A counter in another core's cache takes as long to fetch as a small step does.
  __builtin_prefetch((const void*)(size_t)(counters + steps * (crew + 1) + 1 + self), 1, 3);
  for (int i = 0; i < crew; ++i) {
    const int owner = (self + i) % crew;
    const int first = (owner * chunks + crew - 1) / crew;
    const int share = ((owner + 1) * chunks + crew - 1) / crew - first;
    global Counter* claimed = counters + 1 + owner;
    int computed = 0;
    while (share > 0 && claimed->count < share) {
      const int index = atomic_inc(&claimed->count);
      if (index >= share) break;
      NO_UNROLL for (int n = 0; n < steps; ++n) {
        if (n > 0) *ScratchLabel(buffers) = -1;
        if (step[n].variant < 0) {
          RunStrip(step + n, first + index, table, buffers);
        } else {
          RunChunk(step + n, first + index, table, buffers);
        }
      }
      ++computed;
    }
    if (ArriveAtBarrier(counters, computed, chunks)) return steps;
  }
  WaitAtBarrier(counters, chunks);
  return steps;
}

// As in runner.cc.
typedef struct {
  global const int* table;
  global Counter* counters;
  global char* buffers[SCRATCH_SLOT + 1];
  int scratch_bytes, first_step, end_step, crew;
} Launch;

// `used` keeps its name and the C calling convention.
__attribute__((used)) STEP RunSteps(const Launch* launch, int self) {
  global char* buffers[FIRST_ROW_TILE_SLOT + 16];
  for (int i = 0; i <= SCRATCH_SLOT; ++i) buffers[i] = launch->buffers[i];
  buffers[SCRATCH_SLOT] += (size_t)self * launch->scratch_bytes;
  global const int* table = launch->table;
  global const Step* step = (global const Step*)table + launch->first_step;
  const int crew = launch->crew, steps = launch->end_step - launch->first_step;
  global Counter* counters = launch->counters + 1;
  const FloatMode callers_mode = GetFloatMode();
  SetFloatMode(FLUSH_SUBNORMALS);
  for (int i = 0, done = 1; i < steps; i += done, step += done, counters += done * (crew + 1)) {
    *ScratchLabel(buffers) = -1;
    if (crew > 1) {
      done = ShareSteps(step, steps - i, self, crew, counters, table, buffers);
    } else if (step->variant >= 0) {
      RunUnits(step, 0, step->units, table, buffers);
    } else {
      for (int strip = 0; strip < step->units; ++strip) RunStrip(step, strip, table, buffers);
    }
  }
  SetFloatMode(callers_mode);
}

// In assembly, since OpenCL C has no pointers to functions.
STEP ReportAddress(global Counter* counters) {
#ifdef __x86_64__
  __asm__("lea RunSteps(%%rip), %0" : "=r"(counters->run_steps));
#elif defined(__aarch64__)
  __asm__("adrp %0, RunSteps\n\tadd %0, %0, :lo12:RunSteps" : "=r"(counters->run_steps));
#endif
}

#endif

#define FOUR(f, a, b, c, d) f(a), f(b), f(c), f(d)
#define SIXTEEN(f) \
  FOUR(f, 0, 1, 2, 3), FOUR(f, 4, 5, 6, 7), FOUR(f, 8, 9, 10, 11), FOUR(f, 12, 13, 14, 15)
#define BUFFER(number) buffer##number
#define BUFFER_PARAMETER(number) global char* BUFFER(number)

kernel __attribute__((reqd_work_group_size(1, 1, 1))) void run(
    global const int* table, global Counter* counters, int first_step, int end_step,
    int inputs_start, int outputs_start, global char* scratch, int scratch_bytes,
    SIXTEEN(BUFFER_PARAMETER)) {
  // The first buffer holds a batch. After the sixteen come this part's inputs and outputs, the
  // scratch memory, and slots for row tiles.
#define BUFFERS \
  { SIXTEEN(BUFFER), buffer0 + inputs_start, buffer0 + outputs_start, scratch }
#if ON_HOST_CPU
  const int crew = get_global_size(0);
  const Launch launch = {table, counters, BUFFERS, scratch_bytes, first_step, end_step, crew};
  RunSteps(&launch, get_global_id(0));
  // The last work-item to finish clears the counters for the next launch.
  if (atomic_inc(&counters->count) == crew - 1) {
    for (int i = 0; i <= (end_step - first_step) * (crew + 1); ++i) counters[i].count = 0;
    ReportAddress(counters);
  }
#else
  global char* buffers[FIRST_ROW_TILE_SLOT] = BUFFERS;
  RunChunk((global const Step*)table + first_step, get_global_id(0), table, buffers);
#endif
}
