// Whether whole trees are monotone, for _native/monotone.py.
#include "../sampler/sweep/monotone.h"

#include "custom_call.h"

namespace bcart {
namespace {

ffi::Error AreMonotone(ffi::RemainingArgs operands, ffi::RemainingRets results) {
  Arrays in = ArraysOf(operands, results, 1);
  const RuleSpace space = RuleSpace::From(in);
  const int32_t* directions = in.Next();
  const Draft trees = Draft::From(in);
  const double* all_values = in.Next();
  const Array wanted = in.Next();
  bool* holds = wanted;
  for (int64_t index = 0; index < wanted.size; ++index) {
    const Draft tree = trees.Nth(index);
    const auto value = [values = all_values + index * tree.padding](int leaf) { return values[leaf]; };
    holds[index] = holds[index] && Monotone(space, directions, tree, value).Holds({0, tree.Splits()});
  }
  return ffi::Error::Success();
}

}  // namespace
}  // namespace bcart

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(bcart_monotone, bcart::AreMonotone, bcart::WithArrays(xla::ffi::Ffi::Bind()));
#pragma GCC visibility pop
