// Shared by the kernels with weights. The packed weights start with a header: for each slice of
// four output channels the bias, and if QUANTIZED its FixedPoint. Then come vectors of TYPE_1, or
// of shorts less their zero point.
//
// With IN_FP16, a few products at a time are summed in FP16. Longer sums are always FP32.

#define HEADER_VECTORS (QUANTIZED ? 3 : 1)

#if QUANTIZED
typedef Ints Factor;
#elif IN_FP16
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
typedef half4 Factor;
#else
typedef Vec Factor;
#endif

INLINE Factor WeightAt(global const char* weights, int index) {
#if QUANTIZED
  return convert_int4(((global const short4*)weights)[index]);
#elif IN_FP16
  return ((global const half4*)weights)[index];
#else
  return TYPE_1 == FP16 ? vloada_half4(index, (global const half*)weights)
                        : ((global const Vec*)weights)[index];
#endif
}

INLINE Factor ReadFactor(SOURCE(input), Spot spot, int room) {
#if QUANTIZED
  return ReadInts(PASS(input), spot, room, TYPE_0) - input.zero_point;
#elif IN_FP16
  return convert_half4(ReadFloats(PASS(input), spot, room, TYPE_0));
#else
  return ReadFloats(PASS(input), spot, room, TYPE_0);
#endif
}

#define LAYER_PARAMETERS INPUT(input), INPUT(residual), OUTPUT(output), BUFFER(weights)
#define OUTPUT_VIEWS(width)                                                         \
  PIXEL_VIEW(residual, args->layer.residual, width, args->layer.residual_channels); \
  PIXEL_VIEW(output, args->layer.output, width, args->layer.channels)

// Zeros where the layer has no residual.
INLINE Vec ResidualAt(global const Layer* layer, SOURCE(residual), int row, int column, int channel,
                      int room) {
#ifdef TYPE_3
  if (channel < layer->residual_channels) {
    return ReadFloats(PASS(residual), SpotOf(residual, row, column, channel),
                      min(room, Room(layer->residual_channels - channel)), TYPE_3);
  }
#endif
  return 0;
}

// From a sum to the output: the bias, the residual in `added`, the clamp and FUNCTION.
INLINE void FinishWith(Number sum, Vec added, global const Layer* layer, global const char* header,
                       int slice, SINK(output), int row, int column, int channel, int room) {
  global const Number* own = (global const Number*)header + slice * HEADER_VECTORS;
  const Spot spot = SpotOf(output, row, column, channel);
#if QUANTIZED
  const Ints steps = Rescale(sum + own[0], own[1], own[2]);
  WriteInts(ClampLevels(steps, layer->low, layer->high, output.zero_point), PASS(output), spot,
            room, OUT_TYPE);
#elif !defined(TYPE_3)
  const Vec a = Clamp(sum + own[0], layer->low, layer->high);
  WriteFloats(FUNCTION, PASS(output), spot, room, OUT_TYPE);
#else
  const Vec a =
      Clamp(sum + own[0] + (layer->residual_is_last ? (Vec)(0) : added), layer->low, layer->high);
  WriteFloats((FUNCTION) + (layer->residual_is_last ? added : (Vec)(0)), PASS(output), spot, room,
              OUT_TYPE);
#endif
}

INLINE void Finish(Number sum, global const Layer* layer, global const char* header, int slice,
                   SOURCE(residual), SINK(output), int row, int column, int channel, int room) {
  FinishWith(sum, ResidualAt(layer, PASS(residual), row, column, channel, room), layer, header,
             slice, PASS(output), row, column, channel, room);
}
