// What XLA calls on a CPU. Each call loops over all of a batch's chains.
#include <algorithm>

#include "custom_call.h"
#include "row_pass.h"
#include "../sampler/sweep/draft.h"
#include "../sampler/sweep/run.h"

namespace bcart {
namespace {

// `edit_operands` of _native/calls.py.
struct Edits {
  Draft trees;
  Array nodes;
  const int32_t* old_leaf_counts;
};

// A chain with no proposal, or with one that is not allowed, gets zeros.
ffi::Error SumProposals(ffi::RemainingArgs operands, ffi::RemainingRets results, bool is_grouped,
                        int32_t instruction_set) {
  Arrays in = ArraysOf(operands, results);
  const auto pass = MakeRowPass(in, is_grouped, instruction_set);
  const Edits edits{Draft::From(in), in.Next(), in.Next()};
  const uint32_t* nodes = edits.nodes;
  int64_t* old_sums = in.Next();
  if (is_grouped) pass->groupings = {in.Next(), in.Next()};
  int64_t* new_sums = in.Next();
  const int padding = edits.trees.padding, n_statistics = pass->table.n_statistics;
  const int64_t size = int64_t{n_statistics} * padding;
  std::fill_n(new_sums, edits.nodes.size * size, 0);
  for (int64_t chain = 0; chain < edits.nodes.size; ++chain) {
    if (!nodes[chain]) continue;
    const Sums old{old_sums + chain * size, padding}, sums{new_sums + chain * size, padding};
    const Tree tree = edits.trees.Nth(chain).Fixed(pass->table.categorical);
    const int old_leaves = edits.old_leaf_counts[chain];
    const Span span = pass->Sum(chain, tree, nodes[chain], old, old_leaves, sums);
    for (int statistic = 0; span.last >= 0 && statistic < n_statistics; ++statistic) {
      const int64_t* before = &old.At(statistic, 0);
      std::copy(before, before + span.first, &sums.At(statistic, 0));
      std::copy_backward(before + span.last + 1 + old_leaves - tree.n_leaves, before + old_leaves,
                         &sums.At(statistic, tree.n_leaves));
    }
  }
  return ffi::Error::Success();
}

ffi::Error Regroup(ffi::RemainingArgs operands, ffi::RemainingRets results, bool is_grouped, int32_t instruction_set) {
  Arrays in = ArraysOf(operands, results, results.size());
  const auto pass = MakeRowPass(in, is_grouped, instruction_set);
  const Edits edits{Draft::From(in), in.Next(), in.Next()};
  const uint32_t* nodes = edits.nodes;
  pass->groupings = {in.Next(), in.Next()};
  for (int64_t chain = 0; chain < edits.nodes.size; ++chain) {
    if (!nodes[chain]) continue;
    const Tree tree = edits.trees.Nth(chain).Fixed(pass->table.categorical);
    const Span span = pass->Divide(chain, tree, nodes[chain], edits.old_leaf_counts[chain]);
    if (span.last >= 0) pass->Commit(chain, tree, span, edits.old_leaf_counts[chain]);
  }
  return ffi::Error::Success();
}

ffi::Error SweepChains(ffi::RemainingArgs operands, ffi::RemainingRets results, bool is_grouped,
                       int32_t instruction_set, int32_t leaf_kind) {
  Arrays in = ArraysOf(operands, results, results.size());
  const auto pass = MakeRowPass(in, is_grouped, instruction_set);
  const Sweep sweep = Sweep::From(in, leaf_kind);
  if (is_grouped) pass->groupings = {in.Next(), in.Next()};
  RunSweep(sweep, *pass, instruction_set);
  return ffi::Error::Success();
}

auto OverRows() { return WithArrays(ffi::Ffi::Bind()).Attr<bool>("is_grouped").Attr<int32_t>("instruction_set"); }

}  // namespace
}  // namespace bcart

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(bcart_sums, bcart::SumProposals, bcart::OverRows());
XLA_FFI_DEFINE_HANDLER_SYMBOL(bcart_regroup, bcart::Regroup, bcart::OverRows());
XLA_FFI_DEFINE_HANDLER_SYMBOL(bcart_sweep, bcart::SweepChains, bcart::OverRows().Attr<int32_t>("leaf_kind"));
#pragma GCC visibility pop
