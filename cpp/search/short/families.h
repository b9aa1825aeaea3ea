// The families of score, as loops over leaves that a compiler turns into vector instructions.
// `_model/leaves/families.py` lists each one's sums and constants.
#pragma once

#include <algorithm>
#include <cmath>

#include "memo.h"
#include "table.h"

namespace bcart::short_tree {

// Of a positive number, to 15 digits, with no branch and no call.
inline double Log(double x) {
  constexpr uint64_t kRootHalf = 0x3FE6A09E667F3BCD, kOne = 0x3FF0000000000000, kFraction = (uint64_t{1} << 52) - 1;
  const uint64_t bits = BitsAs<uint64_t>(x) + (kOne - kRootHalf);
  const double exponent = BitsAs<double>(bits >> 52 | 0x4330000000000000) - (0x1p52 + 1023);
  const double near_one = BitsAs<double>((bits & kFraction) + kRootHalf);
  const double s = (near_one - 1) / (near_one + 1), z = s * s, y = z * z;
  const double even = 1 + y * (1. / 5 + y * (1. / 9 + y * (1. / 13 + y * (1. / 17))));
  const double odd = 1. / 3 + y * (1. / 7 + y * (1. / 11 + y * (1. / 15)));
  return exponent * kLogTwo + 2 * s * (even + z * odd);
}

// Of a number within 700 of 0.
inline double Exp(double x) {
  const double shifted = x / kLogTwo + 0x1.8p52, whole = shifted - 0x1.8p52;
  const double rest = x - whole * 0.6931471803691238 - whole * 1.9082149292705877e-10;
  double series = 1;
#pragma GCC unroll 13
  for (int term = 13; term; --term) series = 1 + rest * (1.0 / term) * series;
  return series * BitsAs<double>((BitsAs<uint64_t>(shifted) + 1023) << 52);
}

inline double BranchlessLogGamma(double x) {
  const double small = x < 8 ? x : 8, ends = small * (small + 7);
  const double product = ends * (ends + 6) * (ends + 10) * (ends + 12);  // of x, x + 1, ... x + 7
  const double rising = x < 8 ? product : 1, large = x + (x < 8 ? 8 : 0), inverse = 1 / large, square = inverse * inverse;
  const double series = 1. / 12 - square * (1. / 360 - square * (1. / 1260 - square * (1. / 1680 - square * (1. / 1188))));
  return (large - 0.5) * Log(large) - large + 0.9189385332046727 + series * inverse - Log(rising);
}

// log E[r^count exp(-r exposure)], for a rate r of this gamma law.
struct GammaPrior {
  double shape, rate, constant = shape * Log(rate) - BranchlessLogGamma(shape);
  double operator()(double count, double exposure) const {
    return constant + BranchlessLogGamma(shape + count) - (shape + count) * Log(rate + (exposure > 0 ? exposure : 0));
  }
};

struct Leaves {
  const double* __restrict sums;
  size_t stride;
  int n, n_sums;
  const double* constants;
  double *__restrict scores, *__restrict gains;

  const double* operator[](int sum) const { return sums + sum * stride; }
};

inline double Occam(double shrinkage, double weight) { return Log(shrinkage / (weight + shrinkage)) / 2; }

inline void ScoreMeans(const Leaves all, const double* __restrict tabulated) {
  const double *__restrict weights = all[0], *__restrict totals = all[1], shrinkage = all.constants[0];
  for (int i = 0; i < all.n; ++i) all.gains[i] = totals[i] * totals[i] / (2 * (weights[i] + shrinkage));
  if (!shrinkage) {
    std::fill_n(all.scores, all.n, 0);
  } else if (tabulated) {
    for (int i = 0; i < all.n; ++i) all.scores[i] = tabulated[int(weights[i])];
  } else {
    for (int i = 0; i < all.n; ++i) all.scores[i] = Occam(shrinkage, weights[i]);
  }
}

inline void ScoreMeansAndSpreads(const Leaves all) {
  ScoreMeans(all, nullptr);
  const GammaPrior precision{all.constants[1], all.constants[2]};
  for (int i = 0; i < all.n; ++i) all.scores[i] += precision(all[0][i] / 2, all[2][i] / 2 - all.gains[i]), all.gains[i] = 0;
}

// `firsts` is room for the first class's weights, which are what the others leave.
inline void ScoreClasses(const Leaves all, const double* tabulated, int n_tabulated, double* __restrict firsts) {
  const int n_classes = all.n_sums;
  const double each = all.constants[0], together = n_classes * each;
  std::copy_n(all[0], all.n, firsts);
  for (int c = 1; c < n_classes; ++c)
    for (int i = 0; i < all.n; ++i) firsts[i] -= all[c][i];
  std::fill_n(all.scores, all.n, each ? BranchlessLogGamma(together) - n_classes * BranchlessLogGamma(each) : 0);
  for (int c = -1; c < n_classes; ++c) {
    const double *__restrict weights = c ? all[std::max(c, 0)] : firsts, sign = c < 0 ? -1 : 1, prior = c < 0 ? together : each;
    if (tabulated) {
      const double* __restrict own = tabulated + (c < 0) * n_tabulated;
      for (int i = 0; i < all.n; ++i) all.scores[i] += sign * own[int(weights[i])];
    } else if (each) {
      for (int i = 0; i < all.n; ++i) all.scores[i] += sign * BranchlessLogGamma(prior + (weights[i] > 0 ? weights[i] : 0));
    } else {
      for (int i = 0; i < all.n; ++i) all.scores[i] += sign * weights[i] * Log(weights[i] > 1e-300 ? weights[i] : 1e-300);
    }
  }
}

// The gain is minus what the rows cost, under the label that the leaf will have.
inline void ChargeMistakes(const Leaves all, const double* firsts, const double* costs) {
  const int n_classes = all.n_sums;
  if (!costs) {
    std::copy_n(firsts, all.n, all.gains);
    for (int c = 1; c < n_classes; ++c)
      for (int i = 0; i < all.n; ++i) all.gains[i] = all.gains[i] > all[c][i] ? all.gains[i] : all[c][i];
    for (int i = 0; i < all.n; ++i) all.gains[i] -= all[0][i];
    return;
  }
  for (int i = 0; i < all.n; ++i) {
    double least = -kNever;
    for (int label = 0; label < n_classes; ++label) {
      double own = 0, prior = 0;
      for (int c = 0; c < n_classes; ++c) {
        const double cost = costs[c * n_classes + label];
        own += (c ? all[c][i] : firsts[i]) * cost, prior += all.constants[0] * cost;
      }
      if (own + prior < least) least = own + prior, all.gains[i] = -own;
    }
  }
}

inline void ScoreRates(const Leaves all) {
  const GammaPrior rate{all.constants[0], all.constants[1]};
  for (int i = 0; i < all.n; ++i) all.scores[i] = rate(all[1][i], all[0][i]);
  if (all.n_sums == 2) return;
  const double for_two = all.constants[2];
  for (int i = 0; i < all.n; ++i) {
    const double late = all[1][i] - all[3][i];
    const double apart = for_two + rate(all[3][i], all[2][i]) + rate(late > 0 ? late : 0, all[0][i] - all[2][i]);
    all.scores[i] = all.scores[i] > apart ? all.scores[i] : apart;
  }
}

inline void ScorePowers(const Leaves all) {
  const double power = all.constants[2];
  for (int i = 0; i < all.n; ++i) {
    const double exposure = Log(all[0][i] + all.constants[0]), total = Log(all[1][i] + all.constants[1]);
    all.scores[i] = Exp((2 - power) * total + (power - 1) * exposure) / ((1 - power) * (2 - power)) -
                    (power * total + (1 - power) * exposure) / 2;
  }
}

inline void ScoreEffects(const Leaves all) {
  const double least = all.constants[0];
  for (int i = 0; i < all.n; ++i) {
    const double precision = 1 + all[0][i], score = (all[1][i] * all[1][i] / precision - Log(precision)) / 2;
    all.scores[i] = (all[3][i] >= least) & (all[2][i] - all[3][i] >= least) ? score : kNever;
  }
}

// Of one factor on the hazards of intervals from `first` to `last`, as `_match_gamma` has it in Python.
inline double TiedEvidence(const Leaves& all, int leaf, int first, int last) {
  const int n_intervals = all.n_sums / 2;
  const double shape = all.constants[0], *hazards = all.constants + 3;
  double rate = shape, count = shape, typical = 1e-9, bend = 0, peak = 0;
  for (int j = first; j < last; ++j)
    rate += all[n_intervals + j][leaf], count += all[j][leaf], typical += all[j][leaf] * hazards[j];
  typical /= count;
  double factor = std::log1p(count * typical / rate) / typical;
  for (int step = 0, is_last = false; !is_last; ++step) {
    double pull = shape;
    bend = peak = 0;
    for (int j = first; j < last; ++j) {
      if (!all[j][leaf]) continue;
      const double scaled = factor * hazards[j], fails = -std::expm1(-scaled), slope = scaled * (1 - fails) / fails;
      pull += all[j][leaf] * slope, bend += all[j][leaf] * slope * (slope + scaled - 1), peak += all[j][leaf] * Log(fails);
    }
    const double change = std::clamp(Log(pull / (rate * factor)) / (1 + bend / pull), -1.0, 1.0);
    is_last = step == 4 || std::abs(change) < 1e-7;
    if (!is_last) factor *= std::exp(change);
  }
  const double matched = rate * factor + bend, width = BranchlessLogGamma(matched) - matched * (Log(matched) - 1);
  return peak + shape * Log(shape * factor) - rate * factor + width - BranchlessLogGamma(shape);
}

inline void ScoreHazards(const Leaves all, bool are_tied) {
  const int n_intervals = all.n_sums / 2;
  const GammaPrior factor{all.constants[0], all.constants[0]};
  for (int i = 0; i < all.n; ++i) {
    const auto evidence = [&](int first, int last) {
      if (are_tied) return TiedEvidence(all, i, first, last);
      double seen = 0, expected = 0;
      for (int j = first; j < last; ++j) seen += all[j][i], expected += all[n_intervals + j][i];
      return factor(seen, expected);
    };
    double one = all.constants[1] + evidence(0, n_intervals), each = all.constants[2];
    for (int j = 0; j < n_intervals; ++j) each += evidence(j, j + 1);
    all.scores[i] = std::max(one, each) + std::log1p(std::exp(-std::abs(one - each)));
  }
}

}  // namespace bcart::short_tree
