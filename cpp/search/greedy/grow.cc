// Best-first growth of one tree, as tests/search/plain_grower.py defines it.
#include <algorithm>
#include <functional>
#include <queue>
#include <tuple>
#include <vector>

#include "../../native/export.h"
#include "../../sampler/sweep/streams.h"
#include "grow_split.h"

namespace bcart::growing {
namespace {

struct Settings {
  int64_t max_depth, max_leaves, max_features;
  const double* prices;
  double spread;
  uint64_t stream;
};

struct Output {
  uint32_t *positions, *tests, *subsets;
  double* gains;
  uint16_t* leaves;
  int n_leaves = 0;
};

class Growth {
 public:
  Growth(const Columns& table, const Settings& settings)
      : table_(table), settings_(settings), splitter_(table), order_(table.n_rows), spare_(table.n_rows) {}

  void Run(Output& output) {
    uint32_t *first = order_.data(), *end = first;
    for (uint32_t row = 0; row < table_.n_rows; ++row)
      if (table_.counts[row] > 0) *end++ = row;
    AddLeaf(1, first, end);
    for (int n_leaves = 1; n_leaves < settings_.max_leaves && !queue_.empty(); ++n_leaves) {
      const int best = std::get<2>(queue_.top());
      queue_.pop();
      nodes_[best].left_child = nodes_.size();
      const Node node = nodes_[best];
      uint32_t* middle = Partition(node.split, node.first, node.end);
      AddLeaf(2 * node.position, node.first, middle);
      AddLeaf(2 * node.position + 1, middle, node.end);
    }
    std::iota(order_.begin(), order_.end(), 0);
    Write(nodes_[0], first, first + table_.n_rows, output);
  }

 private:
  struct Node {
    uint32_t position;
    uint32_t *first, *end;
    Split split;
    int left_child = 0;  // the right one follows it; 0 for a leaf
  };

  void AddLeaf(uint32_t position, uint32_t* first, uint32_t* end) {
    const bool may_split = 31 - __builtin_clz(position) < settings_.max_depth && splitter_.Load(first, end);
    nodes_.push_back({position, first, end, may_split ? BestSplit(position) : Split()});
    const double gain = nodes_.back().split.gain;
    if (gain >= 0) queue_.emplace(gain, ~position, nodes_.size() - 1);
  }

  Split BestSplit(uint32_t position) {
    const uint64_t key = Fold(settings_.stream, position);
    draws_.clear();
    for (int column = 0; column < table_.n_columns; ++column)
      if (table_.n_bins[column]) draws_.emplace_back(settings_.stream ? Fold(key, column) : column, column);
    std::make_heap(draws_.begin(), draws_.end(), std::greater());
    Split best;
    double best_score = -1;
    for (int seen = 0; !draws_.empty() && (seen < settings_.max_features || best_score < 0); ++seen) {
      std::pop_heap(draws_.begin(), draws_.end(), std::greater());
      const auto [draw, column] = draws_.back();
      draws_.pop_back();
      Split split = splitter_.Best(column);
      double score = split.gain - settings_.prices[column];
      if (score < 0) continue;
      if (settings_.spread) score *= std::pow(-std::log((uint32_t(draw) + 0.5) * 0x1p-32), -settings_.spread);
      if (score > best_score) best_score = score, best = std::move(split);
    }
    return best;
  }

  // Keeps each side's rows in order, so that columns are read forwards.
  uint32_t* Partition(const Split& split, uint32_t* first, uint32_t* end) {
    const Rule rule{split.column, split.cut, split.missing_left,
                    split.subset.empty() ? nullptr : split.subset.data()};
    const uint16_t* codes = table_.codes + split.column * table_.n_rows;
    uint32_t *left = first, *right = spare_.data();
    for (const uint32_t* place = first; place < end; ++place) {
      const uint32_t row = *place;
      const bool goes_left = rule.GoesLeft(codes[row]);
      *left = *right = row;
      left += goes_left, right += !goes_left;
    }
    std::copy(spare_.data(), right, left);
    return left;
  }

  // Writes a subtree's splits from left to right, and sends all rows down it.
  void Write(const Node& node, uint32_t* first, uint32_t* end, Output& output) {
    if (!node.left_child) {
      for (const uint32_t* row = first; row < end; ++row) output.leaves[*row] = output.n_leaves;
      ++output.n_leaves;
      return;
    }
    const Split& split = node.split;
    uint32_t* middle = Partition(split, first, end);
    Write(nodes_[node.left_child], first, middle, output);
    const int slot = output.n_leaves - 1;
    output.positions[slot] = node.position;
    output.tests[slot] = split.column << 17 | split.missing_left << 16 | split.cut;
    output.gains[slot] = split.gain;
    std::copy(split.subset.begin(), split.subset.end(), output.subsets + slot * table_.words);
    Write(nodes_[node.left_child + 1], middle, end, output);
  }

  const Columns& table_;
  const Settings& settings_;
  Splitter splitter_;
  std::vector<uint32_t> order_, spare_;
  std::vector<Node> nodes_;
  std::vector<std::pair<uint64_t, int>> draws_;
  std::priority_queue<std::tuple<double, uint32_t, int>> queue_;  // of equal gains, the highest node
};

}  // namespace

// `sizes` are as in _search/greedy/grower.py, and the results come in as zeros. Returns the number of leaves.
BCART_EXPORT int bcart_grow(const int64_t* sizes, const uint16_t* codes, const int32_t* n_bins, const bool* categorical,
                            const bool* has_missing, const double* prices, const double* spread, const int64_t* target,
                            const int64_t* weights, const int64_t* counts, const uint64_t* stream, uint32_t* positions,
                            uint32_t* tests, uint32_t* subsets, double* gains, uint16_t* leaves) {
  const Columns table{sizes[1], int(sizes[0]), int(sizes[2]), codes, n_bins, categorical, has_missing,
                      sizes[5], int(sizes[3]), sizes[4] != 0, target, weights, counts};
  const Settings settings{sizes[6], sizes[7], sizes[8], prices, *spread, *stream};
  Output output{positions, tests, subsets, gains, leaves};
  Growth(table, settings).Run(output);
  return output.n_leaves;
}

}  // namespace bcart::growing
