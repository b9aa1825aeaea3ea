// Grows the independence move's trees on a CPU.
//
// Each node takes four dependent reads of large hash tables. So several trees advance together, and
// each asks for what it needs next before the others take their turns.
#include "tree_proposal.h"

#include <vector>

#include "../native/custom_call.h"
#include "../native/instruction_sets.h"

namespace bcart::growing {
namespace {

constexpr int kTogether = 16;

ffi::Error GrowOrFollow(ffi::RemainingArgs operands, ffi::RemainingRets results, int32_t instruction_set) {
  Arrays in = ArraysOf(operands, results, results.size());
  const Growth all = Growth::From(in);
  if (all.trees.words > kMostSubsetWords || all.sizes[0] > kMostRowWords)
    return ffi::Error::InvalidArgument("The tree proposal is larger than its kernel allows.");
  std::vector<double> rule_priors(all.n_columns);
  for (int column = 0; column < all.n_columns; ++column) rule_priors[column] = std::exp(all.space.log_prior[column]);
  const auto rule_prior = [&](int column) { return rule_priors[column]; };

  thread_local std::vector<Walk> walks(kTogether);
  ChooseOps(instruction_set, [&, walks = walks.data()](auto ops) {
    RunWith(ops, [&] {
      for (int next = 0;;) {
        Walk* active[kTogether];
        int n_active = 0;
        for (Walk* walk = walks; walk < walks + kTogether; ++walk) {
          for (; walk->IsOver() && next < all.n_trees; ++next) walk->Start(all, next);
          if (!walk->IsOver()) active[n_active++] = walk;
        }
        if (!n_active) return;
        for (int index = 0; index < n_active; ++index) active[index]->HashRows();
        for (int index = 0; index < n_active; ++index) active[index]->ChooseEntry();
        for (int index = 0; index < n_active; ++index) active[index]->Choose(all.space);
        for (int index = 0; index < n_active; ++index) active[index]->FindChances();
        for (int index = 0; index < n_active; ++index) active[index]->MoveOn(rule_prior);
      }
    });
  });
  return ffi::Error::Success();
}

}  // namespace
}  // namespace bcart::growing

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(bcart_grow_or_follow, bcart::growing::GrowOrFollow,
                              bcart::WithArrays(xla::ffi::Ffi::Bind()).Attr<int32_t>("instruction_set"));
#pragma GCC visibility pop
