// The graph move of _sampler/kernels/graph_move.py.
#include "../../native/custom_call.h"
#include "chain.h"
#include "choices.h"

namespace bcart {
namespace {

// Returns whether the drawn tree lacked room.
bool Jump(Chain& chain, const RuleSpace& space, const Choices& choices, Counter randoms) {
  const SpareTree drawn(chain.tree), held(chain.tree);
  const Redrawing redrawing(space, choices, chain.tree, drawn.tree, randoms);
  const double before = chain.LogWeight();
  held.tree.Take(chain.tree);
  if (redrawing.is_whole && chain.Become(drawn.tree) &&
      !(std::log(randoms.Uniform()) < chain.LogWeight() - before + redrawing.LogHastings()))
    chain.Become(held.tree);
  return redrawing.lacks_room && drawn.tree.padding < kMostLeaves;
}

ffi::Error MoveChains(ffi::RemainingArgs operands, ffi::RemainingRets results, bool is_grouped, int32_t instruction_set,
                      int32_t leaf_kind) {
  if (is_grouped) return ffi::Error::InvalidArgument("The graph move needs a table that is held as bitsets.");
  Arrays in = ArraysOf(operands, results, results.size());
  const Array tables = in.Next(), all_jumps = in.Next();
  const int32_t *n_jumps = all_jumps, *cold_steps = in.Next(), *warm_steps = in.Next();
  const double* warm_betas = in.Next();
  const auto rows = MakeRowPass(in, is_grouped, instruction_set);
  const Sweep sweep = Sweep::From(in, leaf_kind);
  for (int index = 0; index < sweep.n_chains; ++index) {
    const int block = index / sweep.chains_per_block, table = index / sweep.chains_per_table;
    if (sweep.first_steps[block] == sweep.ends[block]) continue;
    const double beta = sweep.betas[index];
    const uint64_t key = Fold(Mix(sweep.streams[index]), sweep.first_steps[block]);
    Chain chain(sweep, index, key, *rows, instruction_set);
    if (warm_betas[2 * table] < beta && beta < warm_betas[2 * table + 1]) chain.Step(warm_steps[table], beta);
    const Choices choices{static_cast<uint32_t*>(tables) + tables.last_axis * table, sweep.trees.words};
    for (int jump = 0; beta == 1 && jump < n_jumps[table]; ++jump) {
      sweep.lacked_room[index] |= Jump(chain, sweep.space, choices, {Fold(~key, jump)});
      chain.Step(cold_steps[table]);
    }
  }
  return ffi::Error::Success();
}

}  // namespace
}  // namespace bcart

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(bcart_jump, bcart::MoveChains,
                              bcart::WithArrays(xla::ffi::Ffi::Bind())
                                  .Attr<bool>("is_grouped")
                                  .Attr<int32_t>("instruction_set")
                                  .Attr<int32_t>("leaf_kind"));
#pragma GCC visibility pop
