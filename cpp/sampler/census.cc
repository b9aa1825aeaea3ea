// Sends the rows down each tree of a batch, for _sampler/posterior/census.py.
#include <numeric>
#include <vector>

#include "../native/bitset_pass.h"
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

  void Take(int slot, const Occupancy& other, int its_slot, int words) const {
    std::copy_n(other.lowest + 2 * its_slot, 2, lowest + 2 * slot);
    std::copy_n(other.highest + 2 * its_slot, 2, highest + 2 * slot);
    std::copy_n(other.levels + words * its_slot, words, levels + words * slot);
    meets_missing[slot] = other.meets_missing[its_slot];
  }
};

struct Counted {
  Tree tree;
  Sums sums;
  Occupancy met;
};

template <class Ops>
class Census {
 public:
  Census(const PackedRows& table, const int32_t* n_bins)
      : table_(table), n_bins_(n_bins), order_(table.n_rows), divided_(table.n_rows) {
    std::iota(order_.begin(), order_.end(), 0);
  }

  // A chain's trees have most of their top in common, and there the rows stand divided already.
  void Take(const Counted& own) {
    const Tree &tree = own.tree, &old = last_.tree;
    const int words = tree.subset_words;
    runs_[0] = {order_.data(), int32_t(table_.n_rows), {0, old.n_leaves - 1}};
    tree.EachSplitUnder<Ops>(1, {0, tree.n_leaves - 1}, [&](Span span, int slot) {
      const auto [rows, count, was] = runs_[span.first];
      const int at = was.first < was.last ? old.SlotOf<Ops>(tree.positions[slot], was) : -1;
      const uint32_t* subset = tree.subsets + slot * words;
      const bool is_same =
          at >= 0 && old.tests[at] == tree.tests[slot] && std::equal(subset, subset + words, old.subsets + at * words);
      if (is_same) own.met.Take(slot, last_.met, at, words);
      const int32_t n_left = lefts_[slot] = is_same ? last_lefts_[at] : Divide(runs_[span.first], tree, slot, own.met);
      runs_[span.first] = {rows, n_left, is_same ? Span{was.first, at} : kNoLeaves};
      runs_[slot + 1] = {rows + n_left, count - n_left, is_same ? Span{at + 1, was.last} : kNoLeaves};
      own.met.spans[2 * slot] = span.first, own.met.spans[2 * slot + 1] = span.last;
      return true;
    });
    for (int leaf = 0; leaf < tree.n_leaves; ++leaf) {
      const Run run = runs_[leaf];
      if (run.was.first != run.was.last)
        AddRows(table_, [run](auto add) { std::for_each(run.rows, run.rows + run.count, add); }, own.sums, leaf);
      else
        for (int statistic = 0; statistic < table_.n_statistics; ++statistic)
          own.sums.At(statistic, leaf) = last_.sums.At(statistic, run.was.first);
    }
    last_ = own, lefts_.swap(last_lefts_);
  }

 private:
  struct Run {
    uint32_t* rows;
    int32_t count;
    Span was;  // the last tree's leaves under the same node, if it had the same path
  };
  static constexpr int kBatch = 512;

  int32_t Divide(Run run, const Tree& tree, int slot, const Occupancy& met) {
    uint32_t* divided = divided_.data();
    const Rule rule = tree.RuleAt(slot);
    const uint16_t* column = table_.codes + rule.column * table_.stride;
    // Adding one wraps the code of a missing value round to 0.
    const uint16_t wrap = rule.missing_left, cut = rule.cut + wrap;
    uint16_t codes[kBatch], right[kBatch];  // `right` has all bits set, or none
    uint16_t left_low = kMissing, right_low = kMissing, left_end = 0, right_end = 0, top = 0;
    const int missing = rule.subset ? n_bins_[rule.column] : -1;  // the last level
    uint16_t sides[kMostLevels + 1];
    bool is_met[kMostLevels + 1];
    for (int level = 0; level <= missing; ++level)
      is_met[level] = false, sides[level] = -!rule.GoesLeft(level < missing ? level : kMissing);
    Gap gap{divided, divided + run.count};
    for (int32_t done = 0; done < run.count;) {
      // The odd rows go first, so that what remains is whole vectors.
      const int count = (run.count - done - 1) % kBatch + 1;
      for (int index = 0; index < count; ++index) codes[index] = column[run.rows[done + index]];
      if (rule.subset) {
        for (int index = 0; index < count; ++index) {
          const int level = std::min<int>(codes[index], missing);
          is_met[level] = true, right[index] = sides[level];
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
    for (int level = 0; level <= missing; ++level)
      if (is_met[level]) met.levels[slot * tree.subset_words + level / 32] |= 1u << level % 32;
    met.lowest[2 * slot] = left_low, met.lowest[2 * slot + 1] = right_low;
    met.highest[2 * slot] = std::max(left_end - 1, 0), met.highest[2 * slot + 1] = std::max(right_end - 1, 0);
    met.meets_missing[slot] = top == kMissing;
    std::copy_n(divided, run.count, run.rows);
    return gap.front - divided;
  }

  const PackedRows table_;
  const int32_t* n_bins_;
  std::vector<uint32_t> order_, divided_;
  std::vector<int32_t> lefts_ = std::vector<int32_t>(kMostLeaves), last_lefts_ = lefts_;  // rows, by slot
  Run runs_[kMostLeaves];  // by a subtree's first leaf
  Counted last_{};
};

}  // namespace

// The results come in as zeros.
BCART_EXPORT void bcart_census(int64_t n_trees, int64_t padding, int64_t words, int64_t n_rows, int64_t n_statistics,
                               const uint16_t* codes, const int64_t* statistics, const bool* categorical,
                               const int32_t* n_bins, const uint32_t* positions, const uint32_t* tests,
                               const uint32_t* subsets, const int32_t* n_leaves, int64_t* sums, int32_t* lowest,
                               int32_t* highest, bool* meets_missing, uint32_t* levels, int32_t* spans) {
  const PackedRows table{n_rows, n_rows, int(n_statistics), codes, statistics, categorical, 0, 0};
  ChooseOps(BestInstructionSet(), [&](auto ops) {
    RunWith(ops, [&] {
      Census<decltype(ops)> census(table, n_bins);
      for (int64_t index = 0, at = 0; index < n_trees; ++index, at += padding) {
        const Tree tree{positions + at, tests + at, subsets + at * words, int(words), int(padding), n_leaves[index],
                        categorical};
        census.Take({tree, {sums + at * n_statistics, int(padding)},
                     {lowest + 2 * at, highest + 2 * at, meets_missing + at, levels + at * words, spans + 2 * at}});
      }
    });
  });
}

}  // namespace bcart
