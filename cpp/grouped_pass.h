// The row pass for large tables. Each chain keeps its rows grouped by leaf, from left to right, so
// that a step reads only the rows under the changed node.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "tree.h"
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
    int64_t start, count;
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
  GroupedPass(const Rows& table, GroupedScratch& scratch) : table_(table), scratch_(scratch) {}

  // Sums the leaves under `node`, unless one has too few rows. Says which leaves those are.
  bool Sum(const Tree& tree, uint32_t node, const Grouping& old, const Sums& sums, Span& span) {
    span = tree.Descend(node, [](int, bool) {});
    if (!Divide(tree, span, old, table_.min_rows)) return false;
    for (int leaf = span.first; leaf <= span.last; ++leaf) {
      const Run run = scratch_.leaves[leaf];
      AddRows(table_, [&](auto add) {
        for (int64_t index = 0; index < run.count; ++index) add(run.rows[index]);
      }, sums, leaf);
    }
    return true;
  }

  // Regroups the rows under `node` for an accepted tree.
  void Commit(const Tree& tree, uint32_t node, const Grouping& grouping) {
    const Span span = tree.Descend(node, [](int, bool) {});
    Divide(tree, span, grouping, 0);
    int32_t* after = grouping.starts + span.last + 1;
    std::memmove(after, after + grouping.n_leaves - tree.n_leaves,
                 (tree.n_leaves - span.last) * sizeof(int32_t));
    for (int leaf = span.first; leaf <= span.last; ++leaf) {
      const Run run = scratch_.leaves[leaf];
      grouping.starts[leaf] = run.start;
      std::memmove(grouping.order + run.start, run.rows, run.count * sizeof(uint32_t));
    }
  }

 private:
  using Run = GroupedScratch::Run;

  // Splits alternate between two buffers, and a run keeps its offset in both.
  bool Divide(const Tree& tree, Span whole, const Grouping& old, int64_t min_rows) {
    struct Waiting {
      Span span;
      Run run;
      int buffer;
    } waiting[34];
    const int64_t start = old.starts[whole.first];
    const int64_t end = old.starts[whole.last + 1 + old.n_leaves - tree.n_leaves];
    waiting[0] = {whole, {old.order + start, start, end - start}, 0};
    for (int n_waiting = 1; n_waiting;) {
      const auto [span, run, buffer] = waiting[--n_waiting];
      if (span.first == span.last) {
        scratch_.leaves[span.first] = run;
        continue;
      }
      const int slot = tree.TopSlot(span);
      const Rule rule = tree.RuleAt(slot);
      uint32_t* divided = scratch_.buffers[buffer].data() + run.start;
      const int64_t n_left = Ops::Partition(run.rows, run.count, table_.codes + rule.column * table_.stride,
                                            rule, divided, divided + run.count);
      const int64_t n_right = run.count - n_left;
      if (n_left < min_rows * (slot + 1 - span.first) || n_right < min_rows * (span.last - slot))
        return false;
      const Waiting left{{span.first, slot}, {divided, run.start, n_left}, !buffer};
      const Waiting right{{slot + 1, span.last}, {divided + n_left, run.start + n_left, n_right}, !buffer};
      // The smaller side goes first: it is the cheaper, and the likelier to hold a starved leaf.
      waiting[n_waiting++] = n_left < n_right ? right : left;
      waiting[n_waiting++] = n_left < n_right ? left : right;
    }
    return true;
  }

  const Rows& table_;
  GroupedScratch& scratch_;
};

}  // namespace bcart
