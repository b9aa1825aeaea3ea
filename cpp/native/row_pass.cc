// Compiles each form of the row pass for each instruction set.
#include "row_pass.h"

#include <algorithm>
#include <vector>

#include "bitset_pass.h"
#include "export.h"
#include "grouped_pass.h"
#include "instruction_sets.h"
#include "remembered_sums.h"
#include "short_pass.h"
#include "sum_tree.h"
#include "version.h"

namespace bcart {
namespace {

struct alignas(64) CacheLine {
  uint64_t words[8];
};

template <class Ops, int kWords>
class WithShortBitsets : public RowPass {
 public:
  WithShortBitsets(const PackedRows& table, const Bitsets& bitsets) : pass_(table, bitsets) {}

  Span Sum(int64_t, const Tree& tree, uint32_t node, const Sums& old, int old_leaves, const Sums& sums,
           uint32_t) override {
    return RunWith(Ops{}, [](auto* pass, auto* tree, uint32_t node, auto* old, int old_leaves, auto* sums) {
      return pass->Sum(*tree, node, *old, old_leaves, *sums);
    }, &pass_, &tree, node, &old, old_leaves, &sums);
  }

 private:
  const ShortPass<Ops, kWords> pass_;
};

template <class Ops>
class WithBitsets : public RowPass {
 public:
  explicit WithBitsets(const Bitsets& bitsets) : bitsets_(bitsets) {
    // It is not cleared, so only the pages that leaves reach take memory.
    thread_local std::unique_ptr<CacheLine[]> lines;
    thread_local int64_t n_lines = 0;
    const int64_t needed = (kMostLeaves + 8) / 8 * BitsetPass<Ops>::RoomOfSet(bitsets.words);
    if (n_lines < needed) lines.reset(new CacheLine[n_lines = needed]);
    room_ = lines[0].words;
  }

  Span Sum(int64_t, const Tree& tree, uint32_t node, const Sums& old, int old_leaves, const Sums& sums,
           uint32_t known) override {
    Span span;
    RunWith(Ops{}, [&] {
      const BitsetPass<Ops> pass(table, bitsets_, room_, leaves_);
      span = SumSubtree(table, tree, node, old, old_leaves, pass, sums, known);
    });
    return span;
  }

 private:
  const Bitsets bitsets_;
  uint64_t* room_;
  RowSet leaves_[kMostLeaves];
};

template <class Ops>
class WithGroupings : public RowPass {
 public:
  explicit WithGroupings(int64_t n_rows) : scratch_(ThreadsScratch()) { scratch_.Reserve(n_rows, kMostLeaves); }

  Span Sum(int64_t chain, const Tree& tree, uint32_t node, const Sums& old, int old_leaves, const Sums& sums,
           uint32_t known) override {
    Span span;
    RunWith(Ops{}, [&] {
      span = SumSubtree(table, tree, node, old, old_leaves, PassOf(chain, tree, old_leaves), sums, known);
    });
    return span;
  }

  Span Divide(int64_t chain, const Tree& tree, uint32_t node, int old_leaves) override {
    Span span;
    RunWith(Ops{}, [&] {
      GroupedPass<Ops> pass = PassOf(chain, tree, old_leaves);
      span = pass.Descend(tree, node);
      if (!pass.Divide(tree, node, span)) span = kNoLeaves;
    });
    return span;
  }

  void Commit(int64_t chain, const Tree& tree, Span span, int old_leaves) override {
    PassOf(chain, tree, old_leaves).Regroup(tree, span);
  }

 private:
  static GroupedScratch& ThreadsScratch() {
    thread_local GroupedScratch scratch;
    return scratch;
  }

  GroupedPass<Ops> PassOf(int64_t chain, const Tree& tree, int n_leaves) {
    return {table,
            {groupings.order + chain * table.stride, groupings.starts + chain * (tree.padding + 1), n_leaves},
            scratch_};
  }

  GroupedScratch& scratch_;
};

// Null if the table has none of these lengths. A processor too old for its family's vector operations
// is not worth the time that they take to build.
template <class Ops, int kWords, int... kLonger>
RowPass* ForShortTable(const PackedRows& table, const Bitsets& bitsets) {
  if constexpr (!std::is_same_v<Ops, Portable> || !kHasVectorOps) {
    if (bitsets.n_masked_sums > Ops::kMostMaskedSums) return nullptr;
    if (table.stride == 64 * kWords) return new WithShortBitsets<Ops, kWords>(table, bitsets);
    if constexpr (sizeof...(kLonger) > 0) return ForShortTable<Ops, kLonger...>(table, bitsets);
  }
  return nullptr;
}

Bitsets BitsetsFrom(Arrays& in, int n_statistics) {
  Bitsets bitsets{int(in.Peek(1).last_axis), in.Next(), in.Next(), in.Next(), in.Next(), in.Next(), 0};
  bitsets.n_masked_sums = std::count(bitsets.is_indicator, bitsets.is_indicator + n_statistics, false);
  return bitsets;
}

}  // namespace

std::unique_ptr<RowPass> MakeRowPass(Arrays& in, bool is_grouped, int instruction_set) {
  const Array codes = in.Next(), statistics = in.Next();
  const bool* categorical = in.Next();
  const int64_t* limits = in.Next();
  const PackedRows table{limits[0], codes.last_axis, int(statistics.last_axis), codes, statistics, categorical,
                         limits[1], limits[2]};
  std::unique_ptr<RowPass> pass;
  ChooseOps(instruction_set, [&](auto ops) {
    using Ops = decltype(ops);
    const Bitsets bitsets = is_grouped ? Bitsets{} : BitsetsFrom(in, table.n_statistics);
    if (!is_grouped) pass.reset(ForShortTable<Ops, 2, 4, 6, 8, 12, 16, 24, 32>(table, bitsets));
    if (pass) return;
    if (is_grouped) pass.reset(new WithGroupings<Ops>(table.stride));
    else pass.reset(new WithBitsets<Ops>(bitsets));
    pass->table = table;
    if (IsWorthRemembering(table)) pass = std::make_unique<RememberedSums<Ops>>(std::move(pass), limits[3]);
  });
  pass->table = table;
  return pass;
}

}  // namespace bcart

BCART_EXPORT int bcart_instruction_set() { return bcart::BestInstructionSet(); }
