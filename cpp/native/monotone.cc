// Whether trees are monotone. _native/monotone.py defines the answer, in time that grows faster.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

namespace bcart::monotone {
namespace {

struct Columns {
  const int32_t *directions, *n_bins;
  const bool *has_missing, *categorical;
  const uint32_t* level_masks;
  int n, words;
};

// Leaf i is node 2i, and split i is node 2i + 1.
struct Node {
  int children[2];
  double least, most;  // of the values under it
  bool has_values;     // whether more than missing values of its parent's column reach it
};

struct Range {
  int low, high;
  bool missing;
};

class Checker {
 public:
  bool IsMonotone(const Columns& columns, const uint32_t* positions, const uint32_t* tests,
                  const uint32_t* subsets, const double* values, int n_leaves) {
    c_ = columns, positions_ = positions, tests_ = tests, subsets_ = subsets, values_ = values;
    nodes_.resize(2 * n_leaves), ranges_.resize(c_.n), levels_.resize(c_.n * c_.words);
    for (int slot = 0; slot < n_leaves - 1; ++slot) {
      const int column = Column(2 * slot + 1);
      ranges_[column] = {0, c_.n_bins[column] - 1, c_.has_missing[column]};
      std::copy_n(c_.level_masks + column * c_.words, c_.words, levels_.begin() + column * c_.words);
    }
    int root;
    return Visit(1, 0, n_leaves - 1, root);
  }

 private:
  int Column(int node) const { return tests_[node / 2] >> 17; }

  // Calls `then` with the region cut down to one side of a split, unless no row is left in it.
  template <class Then>
  bool Within(int node, int side, Then then) {
    const int column = Column(node);
    if (c_.categorical[column]) {
      uint32_t *levels = &levels_[column * c_.words], any = 0;
      for (int word = 0; word < c_.words; ++word) {
        saved_.push_back(levels[word]);
        any |= levels[word] &= subsets_[node / 2 * c_.words + word] ^ -uint32_t(side);
      }
      const bool holds = !any || then();
      for (int word = c_.words; word--; saved_.pop_back()) levels[word] = saved_.back();
      return holds;
    }
    const uint32_t test = tests_[node / 2];
    const int cut = test & 0xFFFF;
    Range &range = ranges_[column], saved = range;
    side ? range.low = std::max(range.low, cut + 1) : range.high = std::min(range.high, cut);
    range.missing &= int(test >> 16 & 1) != side;
    const bool holds = (range.low > range.high && !range.missing) || then();
    range = saved;
    return holds;
  }

  // Links and checks the subtree over the leaves from `first` to `last`, and names its root.
  bool Visit(uint32_t position, int first, int last, int& node) {
    if (first == last) return nodes_[node = 2 * first].least = nodes_[2 * first].most = values_[first], true;
    const int slot = std::find(positions_ + first, positions_ + last - 1, position) - positions_;
    Node& own = nodes_[node = 2 * slot + 1];
    const int column = Column(node);
    for (int side = 0; side < 2; ++side) {
      bool holds = false;  // A leaf that no row can reach is not allowed.
      Within(node, side, [&] {
        holds = Visit(2 * position + side, side ? slot + 1 : first, side ? last : slot, own.children[side]);
        return nodes_[own.children[side]].has_values = ranges_[column].low <= ranges_[column].high;
      });
      if (!holds) return false;
    }
    const Node &left = nodes_[own.children[0]], &right = nodes_[own.children[1]];
    own.least = std::min(left.least, right.least), own.most = std::max(left.most, right.most);
    const int falls = c_.directions[column] < 0;
    if (!c_.directions[column] || !left.has_values || !right.has_values) return true;
    return InOrder(own.children[falls], own.children[!falls], column);
  }

  // Whether a row that moves from `low` to `high` by a change in `column` alone never gets less.
  bool InOrder(int low, int high, int column) {
    if (nodes_[low].most <= nodes_[high].least) return true;
    const bool opens_low = low % 2;
    const int node = opens_low ? low : high;
    if (node % 2 == 0) return false;
    for (int side = 0; side < 2; ++side) {
      const int child = nodes_[node].children[side];
      const auto below = [&] { return InOrder(opens_low ? child : low, opens_low ? high : child, column); };
      if (Column(node) == column ? nodes_[child].has_values && !below() : !Within(node, side, below)) return false;
    }
    return true;
  }

  Columns c_;
  const uint32_t *positions_, *tests_, *subsets_;
  const double* values_;
  std::vector<Node> nodes_;
  std::vector<Range> ranges_;
  std::vector<uint32_t> levels_, saved_;
};

using Flags = ffi::Buffer<ffi::PRED>;
using Words = ffi::Buffer<ffi::U32>;
using Whole = ffi::Buffer<ffi::S32>;

// All operands lead with the chain axes. The first five are alike for every chain.
ffi::Error AreMonotone(Whole directions, Whole n_bins, Flags has_missing, Flags categorical, Words level_masks,
                       Words positions, Words tests, Words subsets, Whole n_leaves, ffi::Buffer<ffi::F64> values,
                       Flags wanted, ffi::Result<Flags> result) {
  const Columns columns{directions.typed_data(), n_bins.typed_data(), has_missing.typed_data(),
                        categorical.typed_data(), level_masks.typed_data(), int(n_bins.dimensions().back()),
                        int(level_masks.dimensions().back())};
  thread_local Checker checker;
  for (size_t chain = 0; chain < wanted.element_count(); ++chain) {
    const size_t at = chain * positions.dimensions().back();
    result->typed_data()[chain] =
        wanted.typed_data()[chain] &&
        checker.IsMonotone(columns, positions.typed_data() + at, tests.typed_data() + at,
                           subsets.typed_data() + at * columns.words, values.typed_data() + at,
                           n_leaves.typed_data()[chain]);
  }
  return ffi::Error::Success();
}

auto Signature() {
  return ffi::Ffi::Bind()
      .Arg<Whole>().Arg<Whole>().Arg<Flags>().Arg<Flags>().Arg<Words>()
      .Arg<Words>().Arg<Words>().Arg<Words>().Arg<Whole>().Arg<ffi::Buffer<ffi::F64>>().Arg<Flags>()
      .Ret<Flags>();
}

}  // namespace
}  // namespace bcart::monotone

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(bcart_monotone, bcart::monotone::AreMonotone, bcart::monotone::Signature());
#pragma GCC visibility pop
