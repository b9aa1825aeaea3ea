// Compiles each form of the row pass for each instruction set.
#include "row_pass.h"

#include <algorithm>
#include <vector>

#include "bitset_pass.h"
#include "export.h"
#include "grouped_pass.h"
#include "instruction_sets.h"
#include "remembered_sums.h"
#include "sum_tree.h"
#include "version.h"

namespace bcart {
namespace {

struct alignas(64) CacheLine {
  uint64_t words[8];
};

template <class Ops, int kWords>
class WithBitsets : public RowPass {
 public:
  explicit WithBitsets(const Bitsets& bitsets) : bitsets_(bitsets) {
    // It is not cleared, so only the pages that leaves reach take memory.
    thread_local std::unique_ptr<CacheLine[]> lines;
    thread_local int64_t n_lines = 0;
    const int64_t needed = (kMostLeaves + 8) / 8 * BitsetPass<Ops, kWords>::RoomOfSet(bitsets.words);
    if (n_lines < needed) lines.reset(new CacheLine[n_lines = needed]);
    room_ = lines[0].words;
  }

  Span Sum(int64_t, const Tree& tree, uint32_t node, const Sums& old, int old_leaves, const Sums& sums,
           uint32_t known) override {
    Span span;
    RunWith(Ops{}, [&] {
      span = SumSubtree<kWords ? 2 : 0>(table, tree, node, old, old_leaves,
                                        BitsetPass<Ops, kWords>(table, bitsets_, room_, leaves_), sums,
                                        kWords ? 0 : known);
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
      span = SumSubtree<0>(table, tree, node, old, old_leaves, PassOf(chain, tree, old_leaves), sums, known);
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

// The usual case, of a weight and one statistic on a short table, has its sizes compiled in. A
// processor too old for its family's vector operations is not worth the time that this takes to build.
template <class Ops>
RowPass* ForBitsets(const Bitsets& bitsets, const PackedRows& table) {
  if constexpr (!std::is_same_v<Ops, Portable> || !kHasVectorOps) {
    switch (table.n_statistics != 2 || bitsets.n_masked_sums > Ops::kMostMaskedSums ? 0 : table.stride / 64) {
      case 2: return new WithBitsets<Ops, 2>(bitsets);
      case 4: return new WithBitsets<Ops, 4>(bitsets);
      case 6: return new WithBitsets<Ops, 6>(bitsets);
      case 8: return new WithBitsets<Ops, 8>(bitsets);
      case 12: return new WithBitsets<Ops, 12>(bitsets);
      case 16: return new WithBitsets<Ops, 16>(bitsets);
    }
  }
  return new WithBitsets<Ops, 0>(bitsets);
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
    if (is_grouped) pass.reset(new WithGroupings<Ops>(table.stride));
    else pass.reset(ForBitsets<Ops>(BitsetsFrom(in, table.n_statistics), table));
    pass->table = table;
    if (IsWorthRemembering(table)) pass = std::make_unique<RememberedSums<Ops>>(std::move(pass), limits[3]);
  });
  return pass;
}

}  // namespace bcart

BCART_EXPORT int bcart_instruction_set() { return bcart::BestInstructionSet(); }
