// The inner loop of a matrix product in integers, like that of tile.cl. A word of input or of
// weights holds PER_WORD values: 16-bit ones, or bytes as AddByteProducts takes them. $Rows points
// to the tile's rows of input, which lie `words` apart.

INLINE void $Accumulate(Ints* sums, const int height, const int width, $Rows staged, int words,
                        global const Ints* weights, global const char* ahead, long ahead_step) {
  NO_UNROLL for (size_t k = 0; k < (size_t)words; ++k, weights += VECS, ahead += ahead_step) {
    if (PREFETCHES) PREFETCH(ahead);
    FOR_ROWS(r, height) {
      const Ints x = (Ints)(staged[r * (size_t)words + k]);
      FOR_VECTORS(v, width) {
        Ints* sum = sums + r * width + v;
#if PER_WORD == 4
        *sum = AddByteProducts(*sum, x, weights[v]);
#elif FOR_NEON
        const short8 pair = as_short8(x), w = as_short8(weights[v]);
        *sum = AddProducts(AddProducts(*sum, pair.s0000, w.even), pair.s1111, w.odd);
#else
        *sum = AddPairProducts(*sum, x, weights[v]);
#endif
      }
    }
  }
}
