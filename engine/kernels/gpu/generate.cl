// Writes one run of evenly spaced numbers for each item. A unit is a vector of them.

typedef struct {
  TensorRef output;
  int item_stride, offset, count;
  int start[2], step[2];  // An integer in two words, or a float in the first.
} Arguments;

#if USES_LONG
#define NUMBER(words) upsample((words)[1], (uint)(words)[0])
#elif IS_INTEGER
#define NUMBER(words) (words)[0]
#else
#define NUMBER(words) as_float((words)[0])
#endif

kernel void run(STEP, OUTPUT(output)) {
  if (UNIT >= end_unit) return;
  global const Arguments* args = ARGUMENTS;
  const Cell cell = CellOf(UNIT, 1, args->count);
#if IS_INTEGER
  const Integers places = CONVERT(INTEGER)(cell.channel + LaneNumbers());
#else
  const Vec places = convert_float4(cell.channel + LaneNumbers());
#endif
  VIEW(output);
  WriteNumbers(NUMBER(args->start) + NUMBER(args->step) * places, PASS(output),
               SpotAt(output, cell.row * args->item_stride + args->offset + cell.channel),
               cell.room, OUT_TYPE);
}
