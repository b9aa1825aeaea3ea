// The row pass on bitsets: a split is an AND, and a sum is a masked vector add.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "sum_tree.h"
#include "../tree/tree.h"
#include "vector_ops.h"

namespace bcart {

constexpr int kMostLevels = 1024;  // as in _data/limits.py

struct Bitsets {
  int words;  // of a bitset, padded to a multiple of 4
  const int32_t* first_bin;  // [column + 1]: where each column's bins start in `at_most`
  const uint64_t* at_most;   // [bin][words]: the rows whose code is this bin's or less
  const uint64_t* nonzero;   // [statistic][words]: the rows that add to it; the first is all rows
  const bool* is_indicator;  // [statistic]: whether it is always 0 or 1, so that a count sums it
  const int64_t* by_statistic;  // [statistic][row]
  int n_masked_sums;            // the statistics that are not indicators

  // Any rule's left side is the XOR of the cumulative sets at which it switches on or off. Missing
  // values are its last level, so it starts from all rows if it holds them. Calls `visit(bin)`.
  template <class Visit>
  void EachSwitch(const Rule& rule, Visit visit) const {
    const int n_bins = first_bin[rule.column + 1] - first_bin[rule.column];
    if (!rule.subset) return visit(rule.cut), rule.missing_left ? visit(n_bins - 1) : void();
    for (int first = 0; first < n_bins; first += 32) {
      const int last = std::min(31, n_bins - 1 - first);
      const uint32_t levels = rule.subset[first / 32] & ~0u >> (31 - last);
      const uint32_t beyond = first + 32 < n_bins ? rule.HoldsLevel(first + 32) : rule.missing_left;
      for (uint32_t switches = levels ^ (levels >> 1 | beyond << last); switches; switches &= switches - 1)
        visit(first + __builtin_ctz(switches));
    }
  }
};

// Some rows: the blocks of their bitset that hold any, and the word at which each block starts.
struct RowSet {
  uint64_t* words;
  int32_t* starts;
  int32_t n_blocks, count;
};

// Like rows stand together, so a small node of a long table has few blocks.
template <class Ops>
class BitsetPass {
 public:
  // `room` is for two more sets than a tree has leaves, at `RoomOfSet` words each. A subtree's rows
  // wait in `leaves`, as those of its first leaf, until it is divided.
  BitsetPass(const PackedRows& table, const Bitsets& bitsets, uint64_t* room, RowSet* leaves)
      : table_(table), bitsets_(bitsets), room_(room), leaves_(leaves), spare_(NewSet()) {}

  static int64_t RoomOfSet(int words) { return (words + words / 8 + 15) / 8 * 8; }

  Span Descend(const Tree& tree, uint32_t node) {
    RowSet rows = NewSet();
    rows.n_blocks = (table_.n_rows - 1) / (64 * kBlock) + 1;
    std::copy_n(bitsets_.nonzero, Words(rows), rows.words);
    for (int block = 0; block < rows.n_blocks; ++block) rows.starts[block] = block * kBlock;
    const Span span = tree.Descend<Ops>(node, [&](int slot, bool left) {
      RowSet fewer = Replacing(rows);
      EachBlock(rows, tree.RuleAt(slot), left, [&](int start, const Block& all, const Block& side) {
        Append(fewer, start, all & side);
      });
      rows = fewer;
    });
    rows.count = Count(rows);
    leaves_[span.first] = rows;
    return span;
  }

  // Finds the rows of each leaf under `node`, unless one would have too few. It skips subtrees whose
  // leaves' sums are all `known`.
  bool Divide(const Tree& tree, uint32_t node, Span whole, uint32_t known) {
    return tree.EachSplitUnder<Ops>(node, whole, [&](Span span, int slot) {
      if (known && !(~known & ((2u << span.last) - (1u << span.first)))) return true;
      const RowSet rows = leaves_[span.first];
      RowSet left = Replacing(rows), right = NewSet();
      EachBlock(rows, tree.RuleAt(slot), true, [&](int start, const Block& all, const Block& side) {
        Append(right, start, all & ~side), Append(left, start, all & side);
      });
      left.count = left.n_blocks < right.n_blocks ? Count(left) : rows.count - Count(right);
      right.count = rows.count - left.count;
      leaves_[span.first] = left, leaves_[slot + 1] = right;
      return !table_.Starves(span, slot, left.count, right.count);
    });
  }

  int32_t CountRows(int leaf) const { return leaves_[leaf].count; }

  void SumLeaf(const Sums& sums, int leaf) const {
    const uint64_t* rows = leaves_[leaf].words;
    const int32_t* starts = leaves_[leaf].starts;
    const auto place = [&](unsigned word) { return starts[word / kBlock] + word % kBlock; };
    const int n_words = Words(leaves_[leaf]);
    int32_t *held = reinterpret_cast<int32_t*>(spare_.words), n_held = 0;
    if (bitsets_.n_masked_sums)
      for (int word = 0; word < n_words; ++word) held[n_held] = word, n_held += rows[word] != 0;
    if (bitsets_.n_masked_sums > Ops::kMostMaskedSums) {
      return AddRows(table_, [&](auto add) {
        for (int index = 0; index < n_held; ++index)
          for (uint64_t first = 64 * place(held[index]), bits = rows[held[index]]; bits; bits &= bits - 1)
            add(first + __builtin_ctzll(bits));
      }, sums, leaf);
    }
    for (int statistic = 0; statistic < table_.n_statistics; ++statistic) {
      int64_t sum = 0;
      if (!bitsets_.is_indicator[statistic]) {
        const int64_t* values = bitsets_.by_statistic + statistic * table_.stride;
        sum = Ops::MaskedSum(n_held, [&](int index) {
          return MaskedWord{rows + held[index], values + 64 * place(held[index])};
        });
      } else if (statistic) {
        const uint64_t* among = bitsets_.nonzero + statistic * Stride();
        for (int first = 0; first < n_words; first += kBlock)
          sum += Portable::CountCommon(rows + first, among + place(first), kBlock);
      } else {
        sum = CountRows(leaf);
      }
      sums.At(statistic, leaf) = sum;
    }
  }

 private:
  static constexpr int kBlock = 4;  // words
  typedef uint64_t Block __attribute__((vector_size(8 * kBlock), aligned(8)));

  static const Block& At(const uint64_t* words, int start) { return *reinterpret_cast<const Block*>(words + start); }
  int64_t Stride() const { return bitsets_.words; }
  static int Words(const RowSet& rows) { return rows.n_blocks * kBlock; }

  RowSet NewSet() {
    uint64_t* words = std::exchange(room_, room_ + RoomOfSet(Stride()));
    return {words, reinterpret_cast<int32_t*>(words + Stride()), 0, 0};
  }

  // An empty set for a part of `rows`. Were blocks dropped in place, each load would wait for the last store.
  RowSet Replacing(RowSet rows) {
    rows.n_blocks = 0;
    return std::exchange(spare_, rows);
  }

  static void Append(RowSet& rows, int start, const Block& bits) {
    *reinterpret_cast<Block*>(rows.words + Words(rows)) = bits;
    rows.starts[rows.n_blocks] = start, rows.n_blocks += Ops::AnyOfFour(&bits);
  }

  static int32_t Count(const RowSet& rows) { return Ops::CountCommon(rows.words, rows.words, Words(rows)); }

  // Calls `visit(start, block, side)` for each block, with the rows there that a rule sends to one side.
  template <class Visit>
  void EachBlock(const RowSet rows, const Rule& rule, bool left, Visit visit) const {
    const auto over = [&](const uint64_t* const* sets, int n_sets) {
      const Block flip = Block{} - uint64_t{rule.missing_left == left};
      for (int block = 0; block < rows.n_blocks; ++block) {
        const int start = rows.starts[block];
        Block all = At(rows.words, block * kBlock), side = flip;
        for (int set = 0; set < n_sets; ++set) side ^= At(sets[set], start);
        visit(start, all, side);
      }
    };
    const uint64_t *sets[kMostLevels], *at_most = bitsets_.at_most + bitsets_.first_bin[rule.column] * Stride();
    int n_sets = 0;
    bitsets_.EachSwitch(rule, [&](int bin) { sets[n_sets++] = at_most + bin * Stride(); });
    n_sets == 1 ? over(sets, 1) : n_sets == 2 ? over(sets, 2) : over(sets, n_sets);
  }

  const PackedRows& table_;
  const Bitsets& bitsets_;
  uint64_t* room_;
  RowSet* leaves_;
  RowSet spare_;
};

}  // namespace bcart
