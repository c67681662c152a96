// Softmax along rows of `length` elements.

// A work-item takes some rows.
KERNEL run(INPUT(input), OUTPUT(output), int rows, int rows_per_work_item, int length, float beta) {
  const int end = EndUnit(rows_per_work_item, rows);
  for (int row = FirstUnit(rows_per_work_item); row < end; ++row) {
    Source input = VIEW(input) + row * length;
    Sink output = VIEW(output) + row * length;
    Vec peaks = -INFINITY;
    for (int i = 0; i < length; i += LANES) peaks = Max(peaks, KeepLanes(Load(input + i), length - i, -INFINITY));
    const float peak = MaxOfLanes(peaks);

    // Computing the powers twice is cheaper than reading back a partly stored vector.
    Vec sums = 0;
    for (int i = 0; i < length; i += LANES) sums += KeepLanes(Exp((Load(input + i) - peak) * beta), length - i, 0);
    const float scale = 1.0f / SumOfLanes(sums);
    for (int i = 0; i < length; i += LANES) StoreUpTo(Exp((Load(input + i) - peak) * beta) * scale, output + i, length - i);
  }
}
