// The row pass for large tables. Each chain keeps its rows grouped by leaf, from left to right, so
// that a step reads only the rows under the changed node.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "sum_tree.h"
#include "../tree/tree.h"
#include "vector_ops.h"

namespace bcart {

// One chain's grouping: leaf i holds order[starts[i]] up to order[starts[i + 1]].
struct Grouping {
  uint32_t* order;
  int32_t* starts;
  int n_leaves;
};

struct GroupedScratch {
  struct Run {
    const uint32_t* rows;
    int32_t start, count;
  };
  std::vector<uint32_t> buffers[2];
  std::vector<Run> leaves;

  void Reserve(int64_t n_rows, size_t padding) {
    for (auto& buffer : buffers) buffer.resize(std::max<size_t>(buffer.size(), n_rows));
    leaves.resize(std::max(leaves.size(), padding));
  }
};

template <class Ops>
class GroupedPass {
 public:
  GroupedPass(const PackedRows& table, const Grouping& grouping, GroupedScratch& scratch)
      : table_(table), grouping_(grouping), scratch_(scratch) {}

  Span Descend(const Tree& tree, uint32_t node) const {
    return tree.Descend<Ops>(node, [](int, bool) {});
  }

  // Finds the rows of each leaf under `node`, unless one would have too few.
  // Splits alternate between two buffers, and a run keeps its offset in both. `Regroup` needs the rows
  // of known leaves too.
  bool Divide(const Tree& tree, uint32_t node, Span whole, uint32_t /* known */ = 0) {
    struct Waiting {
      uint32_t position;
      Span span;
      Run run;
      int buffer;
    } waiting[kMostWaiting];
    const int32_t start = grouping_.starts[whole.first];
    const int32_t end = grouping_.starts[whole.last + 1 + grouping_.n_leaves - tree.n_leaves];
    waiting[0] = {node, whole, {grouping_.order + start, start, end - start}, 0};
    for (int n_waiting = 1; n_waiting;) {
      const auto [position, span, run, buffer] = waiting[--n_waiting];
      if (span.first == span.last) {
        scratch_.leaves[span.first] = run;
        continue;
      }
      const int slot = tree.SlotOf<Ops>(position, span);
      uint32_t* divided = scratch_.buffers[buffer].data() + run.start;
      const int32_t n_left = Partition(run, tree.RuleAt(slot), divided), n_right = run.count - n_left;
      if (table_.Starves(span, slot, n_left, n_right)) return false;
      const Waiting left{2 * position, {span.first, slot}, {divided, run.start, n_left}, !buffer};
      const Waiting right{2 * position + 1, {slot + 1, span.last},
                          {divided + n_left, run.start + n_left, n_right}, !buffer};
      // The smaller side goes first: it is the cheaper, and the likelier to hold a starved leaf.
      waiting[n_waiting++] = n_left < n_right ? right : left;
      waiting[n_waiting++] = n_left < n_right ? left : right;
    }
    return true;
  }

  int32_t CountRows(int leaf) const { return scratch_.leaves[leaf].count; }

  void SumLeaf(const Sums& sums, int leaf) const {
    const Run run = scratch_.leaves[leaf];
    AddRows(table_, [&](auto add) {
      for (int32_t index = 0; index < run.count; ++index) add(run.rows[index]);
    }, sums, leaf);
  }

  // Stores the rows as `Divide` last found them.
  void Regroup(const Tree& tree, Span span) {
    int32_t* after = grouping_.starts + span.last + 1;
    std::memmove(after, after + grouping_.n_leaves - tree.n_leaves,
                 (tree.n_leaves - span.last) * sizeof(int32_t));
    for (int leaf = span.first; leaf <= span.last; ++leaf) {
      const Run run = scratch_.leaves[leaf];
      grouping_.starts[leaf] = run.start;
      std::memmove(grouping_.order + run.start, run.rows, run.count * sizeof(uint32_t));
    }
  }

 private:
  using Run = GroupedScratch::Run;
  static constexpr int kBatch = 512;

  // Returns how many go left. Codes are fetched by plain loads, which beat a vector gather.
  int32_t Partition(Run run, const Rule& rule, uint32_t* divided) const {
    const uint16_t* codes = table_.codes + rule.column * table_.stride;
    // Adding one wraps the code of a missing value round to 0.
    const uint16_t wrap = rule.missing_left, cut = rule.subset ? 0 : rule.cut + wrap;
    Gap gap{divided, divided + run.count};
    uint16_t keys[kBatch];
    for (int32_t done = 0; done < run.count;) {
      // The odd rows go first, so that what remains is whole vectors.
      const int count = (run.count - done - 1) % kBatch + 1;
      const uint32_t* rows = run.rows + done;
      if (rule.subset) {
        for (int index = 0; index < count; ++index) keys[index] = !rule.GoesLeft(codes[rows[index]]);
      } else {
#pragma GCC unroll 8
        for (int index = 0; index < count; ++index) keys[index] = codes[rows[index]] + wrap;
      }
      gap = Ops::Partition(rows, keys, count, cut, gap);
      done += count;
    }
    return gap.front - divided;
  }

  const PackedRows& table_;
  const Grouping grouping_;
  GroupedScratch& scratch_;
};

}  // namespace bcart
