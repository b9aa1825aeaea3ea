// The row pass as XLA custom calls. Each call loops over all of a block's chains.
#include <algorithm>
#include <cstdint>
#include <vector>

#include "bitset_pass.h"
#include "export.h"
#include "grouped_pass.h"
#include "instruction_sets.h"
#include "sum_tree.h"
#include "version.h"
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
                   int(Last(kSubsets)), padding, 0, In<bool>(kCategorical)};
  }

  template <class T>
  T* In(int index) const { return static_cast<T*>(Buffer(index).untyped_data()); }
  template <class T>
  T* Out(int index) const { return static_cast<T*>(Result(index).untyped_data()); }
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
  // Kept out of the flattened loops, where their error handling would be compiled many times.
  __attribute__((noinline)) ffi::AnyBuffer Buffer(int index) const {
    return args_.get<ffi::AnyBuffer>(index).value();
  }
  __attribute__((noinline)) ffi::AnyBuffer Result(int index) const {
    return *results_.get<ffi::AnyBuffer>(index).value();
  }

  ffi::RemainingArgs args_;
  ffi::RemainingRets results_;
  const int32_t* leaf_counts_;
  Tree first_tree_;
};

// A chain with no proposal, or with one that is not allowed, gets zeros.
template <class PassFor>
void SumChains(const Call& call, PassFor pass_for) {
  const int64_t size = int64_t{call.table.n_statistics} * call.padding;
  int64_t* old_sums = call.In<int64_t>(kRest);
  int64_t* new_sums = call.Out<int64_t>(0);
  std::fill_n(new_sums, call.n_chains * size, 0);
  for (int64_t chain = 0; chain < call.n_chains; ++chain) {
    if (!call.nodes[chain]) continue;
    const Sums old{old_sums + chain * size, call.padding}, sums{new_sums + chain * size, call.padding};
    SumTree(call.table, call.TreeOf(chain), call.nodes[chain], old, call.old_leaf_counts[chain],
            pass_for(chain), sums);
  }
}

template <class Ops, int kWords>
void SumWithBitsets(const Call& call, const Bitsets& bitsets, uint64_t* leaves, int32_t* counts) {
  RunWith(Ops{}, [&] {
    const BitsetPass<Ops, kWords> pass(call.table, bitsets, leaves, counts);
    SumChains(call, [&](int64_t) { return pass; });
  });
}

ffi::Error BitsetSums(ffi::RemainingArgs args, ffi::RemainingRets results, int32_t instruction_set) {
  const Call call(args, results);
  const bool* is_indicator = call.In<bool>(kRest + 4);
  const Bitsets bitsets{int(call.Last(kRest + 2)), call.In<int32_t>(kRest + 1),
                        call.In<uint64_t>(kRest + 2), call.In<uint64_t>(kRest + 3),
                        is_indicator, call.In<int64_t>(kRest + 5),
                        int(std::count(is_indicator, is_indicator + call.table.n_statistics, false))};
  struct alignas(64) Line { uint64_t words[8]; };
  thread_local std::vector<Line> lines;
  thread_local std::vector<int32_t> counts;
  lines.resize(call.padding * bitsets.words / 8 + 1);
  counts.resize(call.padding);
  ChooseOps(instruction_set, [&](auto ops) {
    using Ops = decltype(ops);
    auto sum = SumWithBitsets<Ops, 0>;
    switch (bitsets.n_masked_sums > Ops::kMostMaskedSums ? 0 : bitsets.words) {
      case 2: sum = SumWithBitsets<Ops, 2>; break;
      case 4: sum = SumWithBitsets<Ops, 4>; break;
      case 6: sum = SumWithBitsets<Ops, 6>; break;
      case 8: sum = SumWithBitsets<Ops, 8>; break;
      case 12: sum = SumWithBitsets<Ops, 12>; break;
      case 16: sum = SumWithBitsets<Ops, 16>; break;
    }
    sum(call, bitsets, reinterpret_cast<uint64_t*>(lines.data()), counts.data());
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
  ChooseOps(instruction_set, [&](auto ops) {
    RunWith(ops, [&] {
      SumChains(call, [&](int64_t chain) {
        return GroupedPass<decltype(ops)>(call.table, call.GroupingOf(chain, order, starts), scratch);
      });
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
  ChooseOps(instruction_set, [&](auto ops) {
    RunWith(ops, [&] {
      for (int64_t chain = 0; chain < call.n_chains; ++chain) {
        GroupedPass<decltype(ops)> pass(call.table, call.GroupingOf(chain, order, starts), scratch);
        if (call.nodes[chain]) pass.Commit(call.TreeOf(chain), call.nodes[chain]);
      }
    });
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
