#include "engine/memory/storage.h"

#include <algorithm>
#include <utility>

#include "engine/ops/conv.h"
#include "engine/ops/pool.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/resize.h"

namespace inferry {
namespace {

class Sharing {
 public:
  Sharing(const Graph& graph, const Resolution& resolution, int64_t items, int64_t alignment)
      : graph_(graph),
        resolution_(resolution),
        items_(items),
        alignment_(alignment),
        owners_(graph.StorageOwners()),
        can_move_(graph.values.size()),
        takes_pitch_(graph.values.size(), true) {
    for (const ValueId owner : owners_) parents_.push_back({owner});
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      const Node& node = graph.nodes[i];
      const bool follows_pitch = FollowsPitch(i);
      for (const ValueId id : node.inputs) takes_pitch_[id] = takes_pitch_[id] && follows_pitch;
      if (node.As<Conv>() != nullptr && shape(node.inputs[kDataInput]).back() <= kFewChannels)
        takes_pitch_[node.inputs[kDataInput]] = false;
      for (const ValueId id : node.outputs) {
        can_move_[id] = node.placement() == Placement::kDevice && !IsEmpty(shape(id));
        takes_pitch_[id] = follows_pitch;
      }
    }
    for (const Port& output : graph.outputs) can_move_[owners_[output.value]] = false;
  }

  std::vector<Storage> Share() {
    // In these orders, a tensor has its pitch before its pieces get theirs.
    for (size_t i = graph_.nodes.size(); i-- > 0;) {
      if (graph_.nodes[i].As<Concat>() != nullptr) PlacePieces(i);
    }
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      if (graph_.nodes[i].As<Slice>() != nullptr) PlaceSlice(i);
    }
    // Path compression from the root down, so that a long chain of Concats is walked once.
    std::vector<ValueId> path;
    for (ValueId id = 0; id < std::ssize(parents_); ++id) {
      for (ValueId at = id; !IsRoot(parents_[at].root); at = parents_[at].root) path.push_back(at);
      for (; !path.empty(); path.pop_back()) {
        Storage& place = parents_[path.back()];
        place.offset += parents_[place.root].offset;
        place.root = parents_[place.root].root;
      }
    }
    return std::move(parents_);
  }

 private:
  enum class Part { kScattered, kChannels, kRun };

  const Shape& shape(ValueId id) const { return resolution_.shapes[id]; }
  bool IsRoot(ValueId id) const { return parents_[id].root == id; }

  std::vector<CopyRegion> Regions(size_t index) const {
    const Node& node = graph_.nodes[index];
    if (node.placement() != Placement::kDevice || IsEmpty(shape(node.outputs[0]))) return {};
    return dynamic_cast<const Rearrange&>(*resolution_.ops[index])
        .Regions(Select(resolution_.shapes, node.inputs), shape(node.outputs[0]));
  }

  static bool IsChannels(const Shape& sizes, const Shape& strides, const Shape& whole) {
    return !whole.empty() && strides == DenseStrides(whole) &&
           std::equal(whole.begin(), whole.end() - 1, sizes.begin());
  }

  Part PartOf(const Shape& sizes, const Shape& strides, ValueId whole) const {
    if (strides != DenseStrides(shape(whole))) return Part::kScattered;
    const auto* outermost = std::ranges::find_if(sizes, [](int64_t size) { return size != 1; });
    const auto inner = std::min(outermost - sizes.begin() + 1, std::ssize(sizes));
    if (items_ == 1 && parents_[whole].pitch == 0 &&
        std::equal(sizes.begin() + inner, sizes.end(), shape(whole).begin() + inner))
      return Part::kRun;
    return IsChannels(sizes, strides, shape(whole)) ? Part::kChannels : Part::kScattered;
  }

  // Whether the node's kernel supports a pitch on its inputs and its output.
  bool FollowsPitch(size_t index) const {
    const Node& node = graph_.nodes[index];
    if (node.placement() != Placement::kDevice) return false;
    if (const auto* conv = node.As<Conv>()) return !conv->reads_planes;
    if (const auto* resize = node.As<Resize>())
      return resize->first_axis == 1 && Rank(shape(node.inputs[0])) == 4;
    if (const auto* concat = node.As<Concat>())
      return concat->axis == Rank(shape(node.outputs[0])) - 1;
    if (node.As<Slice>() == nullptr) return node.As<Pool>() != nullptr;
    const std::vector<CopyRegion> regions = Regions(index);
    return regions.size() == 1 &&
           IsChannels(regions[0].sizes, regions[0].in_strides, shape(node.inputs[0]));
  }

  void Place(ValueId piece, Part part, ValueId whole, int64_t start) {
    const ValueId owner = owners_[piece];
    const bool has_gaps = part == Part::kChannels;
    if (part == Part::kScattered || !can_move_[owner] ||
        (has_gaps && (piece != owner || !takes_pitch_[piece])))
      return;
    const int64_t pitch = parents_[whole].pitch != 0 ? parents_[whole].pitch
                          : has_gaps                 ? shape(whole).back()
                                                     : 0;
    if (alignment_ == 0 || start % alignment_ != 0 || pitch % alignment_ != 0) return;
    parents_[owner] = {whole, start * SizeOf(graph_.values[whole].dtype), pitch};
    can_move_[owner] = false;
  }

  void PlacePieces(size_t index) {
    const Node& node = graph_.nodes[index];
    for (const CopyRegion& region : Regions(index)) {
      Place(node.inputs[region.input], PartOf(region.sizes, region.out_strides, node.outputs[0]),
            node.outputs[0], region.out_start);
    }
  }

  void PlaceSlice(size_t index) {
    const Node& node = graph_.nodes[index];
    if (graph_.values[owners_[node.inputs[0]]].is_constant) return;
    for (const CopyRegion& region : Regions(index)) {
      Place(node.outputs[0], PartOf(region.sizes, region.in_strides, node.inputs[0]),
            node.inputs[0], region.in_start);
    }
  }

  const Graph& graph_;
  const Resolution& resolution_;
  int64_t items_;
  int64_t alignment_;
  // All by value.
  std::vector<ValueId> owners_;
  std::vector<bool> can_move_;
  std::vector<bool> takes_pitch_;
  std::vector<Storage> parents_;  // Here `root` is only the direct parent.
};

}  // namespace

std::vector<Storage> ShareStorage(const Graph& graph, const Resolution& resolution, int64_t items,
                                  int64_t alignment) {
  return Sharing(graph, resolution, items, alignment).Share();
}

std::vector<Use> UsesOfRoots(const Graph& graph, absl::Span<const Storage> storage,
                             absl::Span<const int> steps) {
  std::vector<Use> uses;
  std::vector<int> use_of(graph.values.size(), -1);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    if (!node.writes_memory()) continue;
    for (const auto* ids : {&node.inputs, &node.outputs}) {
      for (const ValueId id : *ids) {
        const ValueId root = storage[id].root;
        if (use_of[root] < 0) {
          use_of[root] = static_cast<int>(uses.size());
          uses.push_back({root, steps[i], steps[i]});
        }
        uses[use_of[root]].last_step = steps[i];
      }
    }
  }
  return uses;
}

}  // namespace inferry
