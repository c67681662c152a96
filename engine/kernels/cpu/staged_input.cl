// The declarations that a kernel needs before it includes staged.cl.

#include "cpu/epilogue.cl"

typedef struct {
  Layer layer;
  Blocking blocking;
  int depth;
  Geometry geometry;
  TensorRef scales, zero_points;
} $Arguments;

// On the host's CPU the stage is in scratch memory, and outlasts a range of units.
#if ON_HOST_CPU
#define STAGE_SPACE global
#else
#define STAGE_SPACE private
#endif

// Of a staged row. Each kernel gives the last three their meaning.
typedef struct {
  float scale;
  int terms[3];
} $Row;

typedef int __attribute__((may_alias)) $Word;

// One panel's work on a block of pixels.
typedef struct {
  STAGE_SPACE $Row* rows;
  STAGE_SPACE $Word* stage;
  int length;  // Of a pixel's window.
  Block block;
  Weights weights;
  Panel panel;
} $Pass;

// Runs `statement` for each run of a pixel's window, in order. `from` is null for padding.
#define FOR_RUNS(args, input, pitch, pixel, statement)                                           \
  {                                                                                              \
    const Geometry g = args->geometry;                                                           \
    const int image = pixel / (g.out_height * g.out_width);                                      \
    const int top = pixel / g.out_width % g.out_height * g.stride_y - g.pad_top;                 \
    const int left = pixel % g.out_width * g.stride_x - g.pad_left;                              \
    const bool taps_adjoin =                                                                     \
        g.dilation_x == 1 && pitch == args->depth && left >= 0 && left + g.size_x <= g.in_width; \
    const int taps = taps_adjoin ? g.size_x : 1, run = taps * args->depth;                       \
    NO_UNROLL for (int ky = 0; ky < g.size_y; ++ky) {                                            \
      NO_UNROLL for (int kx = 0; kx < g.size_x; kx += taps) {                                    \
        const int y = top + ky * g.dilation_y, x = left + kx * g.dilation_x;                     \
        const bool is_inside = (uint)y < (uint)g.in_height && (uint)x < (uint)g.in_width;        \
        Source from =                                                                            \
            is_inside ? input + ((image * g.in_height + y) * g.in_width + x) * pitch : 0;        \
        statement;                                                                               \
      }                                                                                          \
    }                                                                                            \
  }
