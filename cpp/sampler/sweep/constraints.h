// What the user requires of every tree, as in _model/constraints.py.
#pragma once

#include "monotone.h"

namespace bcart {

struct Constraints {
  // As `LeafModel.compiled_value`.
  enum Constant { kAmountAt, kPriorAmount, kBaseAt, kPriorBase, kFactor, kFloor };

  const int32_t* directions;  // or null
  const double* constants;
  Draft top;

  static Constraints From(Arrays& in) {
    const Array directions = in.Next();
    return {static_cast<const int32_t*>(directions.size ? directions.data : nullptr), in.Next(), Draft::From(in)};
  }

  BCART_ALSO_ON_GPU bool HoldTop(const Draft& tree) const {
    for (int own = 0, slot = 0; own < top.Splits(); ++own) {
      while (slot < tree.Splits() && tree.positions[slot] != top.positions[own]) ++slot;
      if (slot == tree.Splits() || !top.RuleAt(own).Equals(tree.RuleAt(slot))) return false;
    }
    return true;
  }

  // Of a monotone tree in which some leaves have changed. `sum(statistic, leaf)` is in its units.
  template <class Sum>
  BCART_ALSO_ON_GPU bool HoldDirections(const RuleSpace& space, const Draft& tree, Span changed, Sum sum) const {
    const auto value = [=, constants = constants](int leaf) {
      const double amount = sum(int(constants[kAmountAt]), leaf) + constants[kPriorAmount];
      const double base = sum(int(constants[kBaseAt]), leaf) + constants[kPriorBase], floor = constants[kFloor];
      const double least = floor ? floor * base / (floor + base) : amount;
      return constants[kFactor] * (amount > least ? amount : least) / base;
    };
    return !directions || Monotone<decltype(value)>(space, directions, tree, value).Holds(changed);
  }
};

}  // namespace bcart
