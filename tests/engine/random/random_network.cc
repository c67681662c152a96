#include "tests/engine/random/random_network.h"

#include <algorithm>
#include <array>
#include <vector>

#include "engine/ops/elementwise.h"
#include "engine/ops/gather.h"
#include "engine/ops/grid_sample.h"
#include "engine/ops/matmul.h"
#include "engine/ops/normalize.h"
#include "engine/ops/overlap_add.h"
#include "engine/ops/pool.h"
#include "engine/ops/ranking.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reduce.h"
#include "engine/ops/reshape.h"
#include "tests/support/graphs.h"

namespace inferry {
namespace {

// Each block takes an image and gives one, or kNoValue.
class Generator : NetworkWriter {
 public:
  using NetworkWriter::NetworkWriter;

  Network Run() {
    constexpr std::array kBlocks = {
        &Generator::AnyConv,    &Generator::AnyConv,   &Generator::Pointwise, &Generator::Depthwise,
        &Generator::Residual,   &Generator::Padded,    &Generator::Focus,     &Generator::Scale,
        &Generator::Activation, &Generator::Binary,    &Generator::Excite,    &Generator::AnyPool,
        &Generator::Pyramid,    &Generator::AnyResize, &Generator::Context,   &Generator::Join,
        &Generator::Join,       &Generator::Cut,       &Generator::Split,     &Generator::Enlarge,
        &Generator::Move,       &Generator::Shuffle,   &Generator::Fold,      &Generator::Sample};
    images_ = {input()};
    for (const int64_t count = Between(3, 10); std::ssize(images_) <= count;) {
      const auto block = kBlocks[Between(0, kBlocks.size() - 1)];
      const ValueId image = (this->*block)(OneIn(4) ? Any() : images_.back());
      if (image != kNoValue && Size(image, 3) != kDynamic) images_.push_back(image);
    }
    std::vector<ValueId> outputs = {images_.back()};
    while (OneIn(2)) outputs.push_back(OneIn(3) ? Any() : Head(Any()));
    return Finish(outputs);
  }

 private:
  ValueId Any() { return images_[Between(0, std::ssize(images_) - 1)]; }
  int64_t Channels() { return Pick({1, 2, 3, 4, 7, 8, 12, 13, 16, 17, 24, 32, 33, 50, 67}); }
  int AnyAxis() { return Axis(static_cast<int>(Between(1, 3))); }
  Clamp AnyClamp() { return Pick<Clamp>({{}, {}, {.low = 0}, {0, 6}, {-1, 1}}); }
  ValueId Number(float value) { return Constant({1}, 0, value); }

  ValueId Apply(const ScalarFunction& function, const std::vector<ValueId>& inputs,
                Clamp clamp = {}) {
    return Add(Elementwise(function, clamp), inputs);
  }
  std::vector<ValueId> AnyOrder(ValueId a, ValueId b) {
    return OneIn(2) ? std::vector{a, b} : std::vector{b, a};
  }

  Window AnyWindow() {
    Window window = {.padding = Pick({Padding::kValid, Padding::kCeil, Padding::kSame,
                                      Padding::kSame, Padding::kSameLower})};
    for (WindowAxis* axis : {&window.y, &window.x}) {
      *axis = {Pick({1, 2, 3, 3, 3, 5}), Pick({1, 1, 1, 2, 2, 3}), Pick({1, 1, 1, 2})};
      if (window.padding != Padding::kValid && window.padding != Padding::kCeil) continue;
      axis->margin_before = Between(0, axis->size - 1);
      axis->margin_after = Between(0, axis->size - 1);
    }
    return OneIn(3) ? Square(3, Between(1, 2)) : window;
  }

  ValueId Pointwise(ValueId x) { return AddConv(x, Channels(), {}, 1, AnyClamp()); }
  ValueId Depthwise(ValueId x) {
    return AddConv(x, Size(x, 3), AnyWindow(), Size(x, 3), AnyClamp());
  }

  ValueId AnyConv(ValueId x) {
    const int64_t groups = Pick<int64_t>({1, 1, 1, 1, 2, 3, 4, Size(x, 3)});
    if (Size(x, 3) % groups != 0) return kNoValue;
    const int64_t channels = groups == 1 ? Channels() : groups * Pick({1, 2, 3, 4, 17});
    const ValueId y = AddConv(x, channels, AnyWindow(), groups, AnyClamp());
    return OneIn(3) ? Activation(OneIn(2) ? Scale(y) : y) : y;
  }

  ValueId Residual(ValueId x) {
    const int64_t added = OneIn(3) ? Between(1, 9) : 0;
    const int64_t channels = Size(x, 3) + added;
    ValueId y = AddConv(OneIn(2) ? x : Pointwise(x), channels, Square(Pick({1, 3})), 1, AnyClamp());
    if (OneIn(3)) y = AddConv(y, channels, Square(3), channels);
    if (OneIn(3)) y = Activation(y);
    if (added > 0) x = Add(Pad(Shape(4, 0), Arranged({0, 0, 0, added})), {x, Filler(x, 0)});
    y = Apply(kAdd, AnyOrder(x, y), AnyClamp());
    return OneIn(3) ? Activation(y) : y;
  }

  ValueId Padded(ValueId x) {
    const auto amounts = [&] {
      return Arranged({0, Between(0, 2), Between(0, 2), OneIn(6) ? 2 : 0});
    };
    const ValueId y = Add(Pad{amounts(), amounts()}, {x, Filler(x, OneIn(4) ? 0.7F : 0)});
    return OneIn(4) ? y : AddConv(y, Channels(), Square(3, Between(1, 2), Padding::kValid));
  }

  ValueId Focus(ValueId x) {
    std::vector<ValueId> phases;
    for (const int64_t phase : {0, 2, 1, 3}) {
      const ValueId rows = Add(Slice(Axis(1), {phase / 2, {}, 2}), {x});
      phases.push_back(Add(Slice(Axis(2), {phase % 2, {}, 2}), {rows}));
    }
    return AddConv(Add(Concat(Axis(3)), phases), Channels(), AnyWindow());
  }

  // As batch normalisation is written.
  ValueId Scale(ValueId x) {
    for (int64_t steps = Between(1, 2); steps > 0; --steps) {
      Shape shape = Arranged({1, 1, 1, Size(x, 3)});
      if (OneIn(2)) shape.erase(shape.begin());
      const ValueId constant = Constant(OneIn(4) ? Shape{1} : shape, 0.2F, 1);
      const ScalarFunction* function = Pick({&kAdd, &kSubtract, &kMultiply, &kDivide, &kPrelu});
      x = Apply(*function, function == &kDivide ? std::vector{x, constant} : AnyOrder(x, constant),
                AnyClamp());
    }
    return x;
  }

  ValueId Activation(ValueId x) {
    switch (Between(0, 5)) {
      case 0:
        return Apply(kMultiply, AnyOrder(x, Apply(kLogistic, {x})));
      case 1: {
        const ValueId gate = Apply(kIdentity, {Apply(kAdd, {x, Number(3)})}, {0, 6});
        return Apply(kDivide, {Apply(kMultiply, AnyOrder(x, gate)), Number(6)});
      }
      case 2:
        return Apply(kIdentity, {x}, AnyClamp());
      default:
        return Apply(*Pick({&kTanh, &kLogistic, &kHardSwish, &kGelu, &kAbs, &kElu, &kNegate}), {x});
    }
  }

  ValueId Binary(ValueId x) {
    const ValueId other = OneIn(3) ? Fold(x) : Any();
    return Apply(*Pick({&kAdd, &kAdd, &kSubtract, &kMultiply, &kMaximum, &kMinimum}),
                 AnyOrder(x, other), Pick<Clamp>({{-4, 4}, {0, 6}}));
  }

  ValueId MeanPixel(ValueId x) {
    return Add(Reduce(Reduce::Kind::kMean, 1U << Axis(1) | 1U << Axis(2), true), {x});
  }

  ValueId Excite(ValueId x) {
    const ValueId gate = Apply(kLogistic, {AddConv(MeanPixel(x), Size(x, 3))});
    const ValueId gated = Apply(kMultiply, AnyOrder(x, gate));
    return OneIn(2) ? gated : Apply(kAdd, AnyOrder(x, gated), AnyClamp());
  }

  ValueId AnyPool(ValueId x) {
    const Pool::Kind kind =
        Pick({Pool::Kind::kAverage, Pool::Kind::kAverageWithMargins, Pool::Kind::kMax});
    return AddLayer(Pool(kind, AnyWindow(), AnyClamp()), {x});
  }

  ValueId Pyramid(ValueId x) {
    std::vector<ValueId> levels = {x};
    for (int level = 0; level < 3; ++level)
      levels.push_back(AddLayer(Pool(Pool::Kind::kMax, Square(Pick({3, 5, 7, 4})), {}), {x}));
    return Add(Concat(Axis(3)), levels);
  }

  Resize::Method AnyMethod() {
    return Pick({Resize::Method::kNearest, Resize::Method::kLinear, Resize::Method::kCubic});
  }

  ValueId AnyResize(ValueId x) {
    Resize resize = ResizeTo(Between(1, 20), Between(1, 20), AnyMethod());
    for (Resize::Axis& axis : resize.axes) {
      if (!OneIn(3)) axis = {.scale = Pick({0.5F, 1.0F, 1.5F, 2.0F})};
    }
    return AddLayer(resize, {x});
  }

  // DeepLab's head.
  ValueId Context(ValueId x) {
    if (Size(x, 1) == kDynamic || Size(x, 2) == kDynamic) return kNoValue;
    const ValueId stretched =
        AddLayer(ResizeTo(Size(x, 1), Size(x, 2), AnyMethod()), {Pointwise(MeanPixel(x))});
    return Pointwise(Add(Concat(Axis(3)), AnyOrder(x, stretched)));
  }

  ValueId Join(ValueId x) {
    std::vector<ValueId> pieces = {OneIn(2) ? x : Pointwise(x)};
    for (int64_t more = Between(1, 3); more > 0; --more) {
      const int64_t kind = Between(0, 3);
      pieces.push_back(kind == 0   ? Any()
                       : kind == 1 ? AddLayer(Pool(Pool::Kind::kMax, Square(3), {}), {x})
                                   : AddConv(x, OneIn(2) ? Size(x, 3) : Channels(), Square(kind)));
    }
    return Add(Concat(OneIn(3) ? AnyAxis() : Axis(3)), pieces);
  }

  ValueId Cut(ValueId x) {
    const Slice::Range range = Pick<Slice::Range>({{Between(0, 4), {}},
                                                   {{}, -Between(1, 4)},
                                                   {Between(0, 4), Between(4, 16)},
                                                   {Between(0, 1), {}, 2},
                                                   {{}, {}, -Between(1, 2)}});
    return Add(Slice(AnyAxis(), range), {x});
  }

  // One part goes through a layer, and the other past it.
  ValueId Split(ValueId x) {
    const int64_t middle = OneIn(2) ? Size(x, 3) / 8 * 4 : Between(0, Size(x, 3));
    const ValueId kept = Add(Slice(Axis(3), {0, middle}), {x});
    const ValueId rest = Add(Slice(Axis(3), {middle, {}}), {x});
    return Add(Concat(Axis(3)), AnyOrder(kept, OneIn(2) ? Residual(rest) : Pointwise(rest)));
  }

  // A transposed convolution.
  ValueId Enlarge(ValueId x) {
    if (is_quantized()) return kNoValue;
    const Window window = {{Between(1, 4), Between(1, 2), 1, Between(0, 1), Between(0, 1)},
                           {Between(1, 3), Between(1, 3), Between(1, 2)}};
    const int64_t channels = Pick({1, 3, 4, 8, 17});
    const ValueId patches = AddConv(x, window.y.size * window.x.size * channels);
    const ValueId y = AddLayer(OverlapAdd(window, kDynamic, kDynamic, AnyClamp()),
                               {patches, Constant({channels})});
    return OneIn(2) ? y : Scale(y);
  }

  ValueId Move(ValueId x) {
    using Kind = Extend::Kind;
    switch (Between(0, 4)) {
      case 0:
        return Add(Extend{Pick({Kind::kReflect, Kind::kMirror, Kind::kEdge, Kind::kWrap}),
                          AnyAxis(), Between(0, 2), Between(0, 2)},
                   {x});
      case 1:
        return Add(Tile{AnyAxis(), Between(1, 3)}, {x});
      case 2:
        return AddLayer(Reblock{Pick({Reblock::Kind::kSpaceToDepth, Reblock::Kind::kDepthToSpace}),
                                Between(1, 2), 2},
                        {x});
      case 3:
        return Add(Gather::AlongAxis(Axis(3), 0), {x, Indices(Channels(), Size(x, 3))});
      default:
        return Add(Transpose(Pick<Shape>({{0, 2, 1, 3}, {0, 1, 3, 2}, {0, 3, 1, 2}})), {x});
    }
  }

  // ShuffleNet's, or else the same elements in other rows.
  ValueId Shuffle(ValueId x) {
    if (Size(x, 1) == kDynamic || Size(x, 2) == kDynamic) return kNoValue;
    if (OneIn(2)) return Add(Reshape(Arranged({1, Size(x, 2), Size(x, 1), Size(x, 3)})), {x});
    const Shape whole = Arranged({1, Size(x, 1), Size(x, 2), Size(x, 3)});
    Shape grouped = whole;
    grouped[Axis(3)] = kDynamic;
    grouped.insert(grouped.begin() + Axis(3), Between(2, 3));
    const Transpose swap(MovingAxis(5, Axis(3), Axis(3) + 1));
    return Add(Reshape(whole), {Add(swap, {Add(Reshape(grouped), {x})})});
  }

  ValueId AnyReduce(ValueId x, bool keep_axes) {
    const Reduce::Kind kind = Pick({Reduce::Kind::kMean, Reduce::Kind::kMin, Reduce::Kind::kMax});
    return Add(Reduce(kind, 2 * Between(1, 7), keep_axes), {x});
  }

  ValueId Fold(ValueId x) {
    if (OneIn(2)) return AnyReduce(x, true);
    const Normalize normalize(Pick({Normalize::Kind::kSoftmax, Normalize::Kind::kLogSoftmax}));
    return OneIn(2) ? Add(normalize, {x}) : AddLayer(normalize, {x});
  }

  ValueId Sample(ValueId x) {
    if (is_quantized()) return kNoValue;
    using Outside = GridSample::Outside;
    const GridSample sample{Pick({GridSample::Method::kLinear, GridSample::Method::kCubic}),
                            Pick({Outside::kZeros, Outside::kBorder, Outside::kReflection}),
                            OneIn(2)};
    return AddLayer(sample, {x, Constant({1, Between(1, 9), Between(1, 9), 2}, 0.6F)});
  }

  ValueId Rows(ValueId x) { return Add(Reshape({1, kDynamic, Size(x, 3)}), {ToChannelsLast(x)}); }

  // An output that is no image.
  ValueId Head(ValueId x) {
    switch (Between(0, is_quantized() ? 5 : 3)) {
      case 0:
        return AddDense(OneIn(2) ? Rows(x) : Add(Reshape({1, kDynamic}), {MeanPixel(x)}),
                        Channels());
      case 1:  // A detector's anchors.
        return Add(Concat(1), {Rows(AddConv(x, 6)), Rows(AddConv(Any(), 6, Square(3, 2)))});
      case 2: {
        const ValueId rows = Rows(Apply(kTanh, {x}));
        return Add(MatMul(), {Add(Transpose({0, 2, 1}), {rows}), AddDense(rows, Channels())});
      }
      case 3:
        return AnyReduce(x, false);
      case 4:
        return AddRanking(ArgExtreme{AnyAxis(), OneIn(2)}, x);
      default:
        return AddRanking(TopIndices(Between(1, 3)), x);
    }
  }

  std::vector<ValueId> images_;
};

}  // namespace

Network RandomNetwork(uint32_t seed) { return Generator(seed).Run(); }

}  // namespace inferry
