// The row pass as XLA custom calls. Each call loops over all of a block's chains.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "bitset_pass.h"
#include "export.h"
#include "grouped_pass.h"
#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

namespace bcart {
namespace {

// Operands, in the order of _rows/kernel.py. Those from kPositions on lead with the chain axis.
enum Operand {
  kCodes, kStatistics, kCategorical, kLimits,
  kPositions, kTests, kSubsets, kLeafCounts, kNodes, kOldLeafCounts,
  kRest,
};

class Call {
 public:
  Call(ffi::RemainingArgs args, ffi::RemainingRets results) : args_(args), results_(results) {
    const int64_t* limits = In<int64_t>(kLimits);
    table = {limits[0], Last(kCodes), int(Last(kStatistics)), In<uint16_t>(kCodes),
             In<int64_t>(kStatistics), limits[1], limits[2]};
    n_chains = Buffer(kNodes).element_count();
    padding = Last(kPositions);
    nodes = In<uint32_t>(kNodes);
    old_leaf_counts = In<int32_t>(kOldLeafCounts);
    leaf_counts_ = In<int32_t>(kLeafCounts);
    first_tree_ = {In<uint32_t>(kPositions), In<uint32_t>(kTests), In<uint32_t>(kSubsets),
                   int(Last(kSubsets)), 0, In<bool>(kCategorical)};
  }

  template <class T>
  T* In(int index) const { return static_cast<T*>(Buffer(index).untyped_data()); }
  template <class T>
  T* Out(int index) const {
    return static_cast<T*>(results_.get<ffi::AnyBuffer>(index).value()->untyped_data());
  }
  int64_t Last(int index) const { return Buffer(index).dimensions().back(); }

  Tree TreeOf(int64_t chain) const {
    Tree tree = first_tree_;
    tree.positions += chain * padding;
    tree.tests += chain * padding;
    tree.subsets += chain * padding * tree.subset_words;
    tree.n_leaves = leaf_counts_[chain];
    return tree;
  }

  Grouping GroupingOf(int64_t chain, uint32_t* order, int32_t* starts) const {
    return {order + chain * table.stride, starts + chain * (padding + 1), old_leaf_counts[chain]};
  }

  Rows table;
  int64_t n_chains;
  int padding;
  const uint32_t* nodes;
  const int32_t* old_leaf_counts;

 private:
  ffi::AnyBuffer Buffer(int index) const { return args_.get<ffi::AnyBuffer>(index).value(); }

  ffi::RemainingArgs args_;
  ffi::RemainingRets results_;
  const int32_t* leaf_counts_;
  Tree first_tree_;
};

// Sums each chain's changed leaves with `sum_changed`, and copies the others from the old sums.
// A tree that is not allowed gets zeros.
template <class SumChanged>
void SumChains(const Call& call, SumChanged sum_changed) {
  const int64_t size = int64_t{call.table.n_statistics} * call.padding;
  int64_t* old_sums = call.In<int64_t>(kRest);
  int64_t* new_sums = call.Out<int64_t>(0);
  std::memset(new_sums, 0, call.n_chains * size * sizeof(int64_t));
  for (int64_t chain = 0; chain < call.n_chains; ++chain) {
    const Tree tree = call.TreeOf(chain);
    const Sums old{old_sums + chain * size, call.padding}, sums{new_sums + chain * size, call.padding};
    Span span;
    if (!call.nodes[chain] || !sum_changed(chain, tree, sums, span)) continue;
    bool allowed = true;
    for (int leaf = span.first; leaf <= span.last; ++leaf) allowed &= sums.At(0, leaf) >= call.table.min_count;
    if (!allowed) {
      std::fill_n(sums.values, size, 0);
      continue;
    }
    const int lost = call.old_leaf_counts[chain] - tree.n_leaves;
    for (int statistic = 0; statistic < call.table.n_statistics; ++statistic) {
      std::copy_n(&old.At(statistic, 0), span.first, &sums.At(statistic, 0));
      std::copy_n(&old.At(statistic, span.last + 1 + lost), tree.n_leaves - span.last - 1,
                  &sums.At(statistic, span.last + 1));
    }
  }
}

template <class Ops, int kWords>
void SumWithBitsets(const Call& call, const Bitsets& bitsets, uint64_t* scratch) {
  BitsetPass<Ops, kWords> pass(call.table, bitsets, scratch);
  SumChains(call, [&](int64_t chain, const Tree& tree, const Sums& sums, Span& span) {
    return pass.Sum(tree, call.nodes[chain], sums, span);
  });
}

ffi::Error BitsetSums(ffi::RemainingArgs args, ffi::RemainingRets results, int32_t instruction_set) {
  const Call call(args, results);
  const Bitsets bitsets{int(call.Last(kRest + 2)),    call.In<int32_t>(kRest + 1),
                        call.In<uint64_t>(kRest + 2), call.In<uint64_t>(kRest + 3),
                        call.In<bool>(kRest + 4),     call.In<int64_t>(kRest + 5)};
  std::vector<uint64_t> scratch((call.padding + 1) * bitsets.words);
  RunWith(instruction_set, [&](auto ops) {
    using Ops = decltype(ops);
    switch (bitsets.words) {
      case 2: return SumWithBitsets<Ops, 2>(call, bitsets, scratch.data());
      case 4: return SumWithBitsets<Ops, 4>(call, bitsets, scratch.data());
      case 6: return SumWithBitsets<Ops, 6>(call, bitsets, scratch.data());
      case 8: return SumWithBitsets<Ops, 8>(call, bitsets, scratch.data());
      case 12: return SumWithBitsets<Ops, 12>(call, bitsets, scratch.data());
      case 16: return SumWithBitsets<Ops, 16>(call, bitsets, scratch.data());
      default: return SumWithBitsets<Ops, 0>(call, bitsets, scratch.data());
    }
  });
  return ffi::Error::Success();
}

GroupedScratch& ScratchFor(const Call& call) {
  thread_local GroupedScratch scratch;
  scratch.Reserve(call.table.stride, call.padding);
  return scratch;
}

ffi::Error GroupedSums(ffi::RemainingArgs args, ffi::RemainingRets results, int32_t instruction_set) {
  const Call call(args, results);
  uint32_t* order = call.In<uint32_t>(kRest + 1);
  int32_t* starts = call.In<int32_t>(kRest + 2);
  GroupedScratch& scratch = ScratchFor(call);
  RunWith(instruction_set, [&](auto ops) {
    GroupedPass<decltype(ops)> pass(call.table, scratch);
    SumChains(call, [&](int64_t chain, const Tree& tree, const Sums& sums, Span& span) {
      return pass.Sum(tree, call.nodes[chain], call.GroupingOf(chain, order, starts), sums, span);
    });
  });
  return ffi::Error::Success();
}

// The results share their memory with the last two operands, and are changed in place.
ffi::Error GroupedCommit(ffi::RemainingArgs args, ffi::RemainingRets results, int32_t instruction_set) {
  const Call call(args, results);
  uint32_t* order = call.Out<uint32_t>(0);
  int32_t* starts = call.Out<int32_t>(1);
  GroupedScratch& scratch = ScratchFor(call);
  RunWith(instruction_set, [&](auto ops) {
    GroupedPass<decltype(ops)> pass(call.table, scratch);
    for (int64_t chain = 0; chain < call.n_chains; ++chain)
      if (call.nodes[chain])
        pass.Commit(call.TreeOf(chain), call.nodes[chain], call.GroupingOf(chain, order, starts));
  });
  return ffi::Error::Success();
}

auto Signature() {
  return ffi::Ffi::Bind().RemainingArgs().RemainingRets().Attr<int32_t>("instruction_set");
}

}  // namespace
}  // namespace bcart

BCART_EXPORT int bcart_instruction_set() { return bcart::BestInstructionSet(); }

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(bcart_bitset_sums, bcart::BitsetSums, bcart::Signature());
XLA_FFI_DEFINE_HANDLER_SYMBOL(bcart_grouped_sums, bcart::GroupedSums, bcart::Signature());
XLA_FFI_DEFINE_HANDLER_SYMBOL(bcart_grouped_commit, bcart::GroupedCommit, bcart::Signature());
#pragma GCC visibility pop
