// Sends the rows down each tree of a batch, for _sampler/posterior/census.py.
#include <numeric>
#include <vector>

#include "../native/export.h"
#include "../native/instruction_sets.h"
#include "../native/sum_tree.h"

namespace bcart {
namespace {

// One tree's results by slot, as in `Occupancy`.
struct Occupancy {
  int32_t *lowest, *highest;
  bool* meets_missing;
  uint32_t* levels;
  int32_t* spans;
};

template <class Ops>
class Census {
 public:
  Census(const PackedRows& table, const int32_t* n_bins) : table_(table), n_bins_(n_bins), everyone_(table.n_rows) {
    std::iota(everyone_.begin(), everyone_.end(), 0);
    for (auto& buffer : buffers_) buffer.resize(table.n_rows);
  }

  void Take(const Tree& tree, const Sums& sums, const Occupancy& met) {
    // By a subtree's first leaf. Depths alternate between two buffers, and a run keeps its offset.
    runs_[0] = {everyone_.data(), 0, int32_t(table_.n_rows)};
    tree.EachSplitUnder<Ops>(1, {0, tree.n_leaves - 1}, [&](Span span, int slot) {
      const Run run = runs_[span.first];
      uint32_t* divided = buffers_[Depth(tree.positions[slot]) & 1].data() + run.start;
      const int32_t n_left = Divide(run, tree, slot, met, divided);
      runs_[span.first] = {divided, run.start, n_left};
      runs_[slot + 1] = {divided + n_left, run.start + n_left, run.count - n_left};
      met.spans[2 * slot] = span.first, met.spans[2 * slot + 1] = span.last;
      return true;
    });
    for (int leaf = 0; leaf < tree.n_leaves; ++leaf)
      AddRows(table_, [run = runs_[leaf]](auto add) {
        for (int32_t index = 0; index < run.count; ++index) add(run.rows[index]);
      }, sums, leaf);
  }

 private:
  struct Run {
    const uint32_t* rows;
    int32_t start, count;
  };
  static constexpr int kBatch = 512;

  int32_t Divide(Run run, const Tree& tree, int slot, const Occupancy& met, uint32_t* divided) const {
    const Rule rule = tree.RuleAt(slot);
    const uint16_t* column = table_.codes + rule.column * table_.stride;
    // Adding one wraps the code of a missing value round to 0.
    const uint16_t wrap = rule.missing_left, cut = rule.cut + wrap;
    uint16_t codes[kBatch], right[kBatch];  // `right` has all bits set, or none
    uint16_t left_low = kMissing, right_low = kMissing, left_end = 0, right_end = 0, top = 0;
    Gap gap{divided, divided + run.count};
    for (int32_t done = 0; done < run.count;) {
      // The odd rows go first, so that what remains is whole vectors.
      const int count = (run.count - done - 1) % kBatch + 1;
      for (int index = 0; index < count; ++index) codes[index] = column[run.rows[done + index]];
      if (rule.subset) {
        for (int index = 0; index < count; ++index) {
          const uint32_t level = std::min<uint32_t>(codes[index], n_bins_[rule.column]);
          met.levels[slot * tree.subset_words + (level >> 5)] |= 1u << (level & 31);
          right[index] = -!rule.GoesLeft(codes[index]);
        }
      } else {
        for (int index = 0; index < count; ++index) right[index] = -(uint16_t(codes[index] + wrap) > cut);
      }
      for (int index = 0; index < count; ++index) {
        const uint16_t code = codes[index], next = code + 1, side = right[index];
        left_low = std::min<uint16_t>(left_low, code | side), right_low = std::min<uint16_t>(right_low, code | ~side);
        left_end = std::max<uint16_t>(left_end, next & ~side), right_end = std::max<uint16_t>(right_end, next & side);
        top = std::max(top, code);
      }
      gap = Ops::Partition(run.rows + done, right, count, 0, gap);
      done += count;
    }
    met.lowest[2 * slot] = left_low, met.lowest[2 * slot + 1] = right_low;
    met.highest[2 * slot] = std::max(left_end - 1, 0), met.highest[2 * slot + 1] = std::max(right_end - 1, 0);
    met.meets_missing[slot] = top == kMissing;
    return gap.front - divided;
  }

  const PackedRows table_;
  const int32_t* n_bins_;
  std::vector<uint32_t> everyone_, buffers_[2];
  Run runs_[kMostLeaves];
};

}  // namespace

// The results come in as zeros.
BCART_EXPORT void bcart_census(int n_trees, int padding, int words, int n_rows, int n_statistics,
                               const uint16_t* codes, const int64_t* statistics, const bool* categorical,
                               const int32_t* n_bins, const uint32_t* positions, const uint32_t* tests,
                               const uint32_t* subsets, const int32_t* n_leaves, int64_t* sums, int32_t* lowest,
                               int32_t* highest, bool* meets_missing, uint32_t* levels, int32_t* spans) {
  const PackedRows table{n_rows, n_rows, n_statistics, codes, statistics, categorical, 0, 0};
  ChooseOps(BestInstructionSet(), [&](auto ops) {
    RunWith(ops, [&] {
      Census<decltype(ops)> census(table, n_bins);
      for (int64_t index = 0, at = 0; index < n_trees; ++index, at += padding) {
        const Tree tree{positions + at, tests + at, subsets + at * words, words, padding, n_leaves[index], categorical};
        census.Take(tree, {sums + at * n_statistics, padding},
                    {lowest + 2 * at, highest + 2 * at, meets_missing + at, levels + at * words, spans + 2 * at});
      }
    });
  });
}

}  // namespace bcart
