// A tree's log weight as a sum over its leaves and its splits.
#pragma once

#include <vector>

#include "../sweep/metropolis.h"

namespace bcart {

// The prior of the size and a shared variance are no products. Their tangents at one tree stand in.
struct Tangent {
  Tangent(const Sweep& sweep, double leaves, double explained)
      : size(leaves > 1 ? std::min<double>(leaves, kMostLeaves) : 1) {
    while (size > 1 && sweep.by_leaves[size + 1] == -INFINITY) --size;
    const auto fit = [&](double explained) { return sweep.likelihood.OfTree({0, 1, explained}); };
    price = sweep.by_leaves[size + 1] - sweep.by_leaves[size];
    slope = (fit(explained) - fit(explained - 1e-3)) / 1e-3;
    base = sweep.by_leaves[size] - price * size + fit(explained) - slope * explained;
  }

  int size;
  double base, price, slope;  // of the tree, for each leaf, and for what it explains
};

// Finite, so that a scan can pass through rules that leave a leaf too light.
constexpr double kStarved = -1e7, kRounding = 1e-3;

// A leaf's part, from its sums. That of a shared variance is written out, since a race spends its time here.
template <bool kIsNormal>
class LeafWeights {
 public:
  LeafWeights(const Likelihood& likelihood, const Tangent& tangent, int64_t least, int64_t most)
      : likelihood_(likelihood), tangent_(tangent), least_(least) {
    if (!kIsNormal) return;
    while (most >> shift_ >= kMostTabulated) ++shift_;
    scale_ = tangent.slope * likelihood.units[1] * likelihood.units[1] / likelihood.units[0];
    shrinkage_ = likelihood.constants[kShrinkage] / likelihood.units[0];
    for (int64_t sums[2] = {}; sums[0] <= most; sums[0] += int64_t{1} << shift_)
      by_weight_.push_back(sums[0] + (int64_t{1} << shift_) > least ? Exactly(sums) : kStarved);
  }

  double operator()(const int64_t* sums) const {
    if (!kIsNormal) return sums[0] < least_ ? kStarved : Exactly(sums);
    const double total = sums[1];
    return by_weight_[sums[0] >> shift_] + scale_ * total * total / (sums[0] + shrinkage_ + 1e-9);
  }

 private:
  static constexpr int kMostTabulated = 1 << 13;

  double Exactly(const int64_t* sums) const {
    const Terms terms = likelihood_.Over({const_cast<int64_t*>(sums), 1}, {0, 0});
    return terms.sum + (terms.product == 1 ? 0 : std::log(terms.product) / 2) + tangent_.price;
  }

  const Likelihood& likelihood_;
  const Tangent tangent_;
  const int64_t least_;
  int shift_ = 0;
  double scale_ = 0, shrinkage_ = 0;
  std::vector<double> by_weight_;
};

}  // namespace bcart
