// Runs a fused group on a strip of one item, a row tile at a time, from the list of tasks that
// group_schedule.cc writes.
//
// A tensor internal to the group has only its current rows, in scratch memory. Its entry in
// `buffers` points to where its first row would be, so the kernels address it like any other.

typedef struct {
  int target;     // A member's index, or -1 minus a row tile's index.
  int item_size;  // In units, or for a row tile in bytes.
  union {
    struct {
      int first, end;
    } units;
    struct {
      int offset, distance, bytes;  // The rows to keep move down by `distance`, to `offset`.
      int skipped;                  // The bytes of the item before those rows.
    } move;
  };
} Task;

// The two may overlap.
INLINE void MoveDown(global const char* from, global char* to, int bytes) {
  int i = 0;
  NO_UNROLL for (; i + 2 * (int)sizeof(Vec) <= bytes; i += 2 * sizeof(Vec)) {
    const Vec first = Load((Source)(from + i)), second = Load((Source)(from + i) + LANES);
    Store(first, (Sink)(to + i));
    Store(second, (Sink)(to + i) + LANES);
  }
  NO_UNROLL for (; i < bytes; ++i) to[i] = from[i];
}

STEP RunStrip(global const Step* chain, int unit, global const int* table, global char** buffers) {
  global const int* arguments = table + chain->arguments;
  global const Step* members = (global const Step*)(table + arguments[0]);
  const int strips = arguments[1], item = unit / strips, strip = unit % strips;
  global const int* starts = arguments + 2;
  global const Task* tasks = (global const Task*)(starts + 2 * strips + 1);
  // If this core just ran the strip above, the shared rows are there already.
  const bool continues = strip > 0 && *ScratchLabel(buffers) == unit - 1;
  *ScratchLabel(buffers) = unit;
  for (int i = starts[2 * strip + continues]; i < starts[2 * strip + 2]; ++i) {
    const Task task = tasks[i];
    const long before = (long)item * task.item_size;
    if (task.target >= 0) {
      RunUnits(members + task.target, before + task.units.first, before + task.units.end, table,
               buffers);
    } else {
      global char* row_tile = Scratch(buffers) + task.move.offset;
      MoveDown(row_tile + task.move.distance, row_tile, task.move.bytes);
      buffers[FIRST_ROW_TILE_SLOT - 1 - task.target] = row_tile - task.move.skipped - before;
    }
  }
}
