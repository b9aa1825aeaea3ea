// The families of score, as loops over leaves that a compiler turns into vector instructions.
// `_model/leaves/families.py` lists each one's sums and constants.
#pragma once

#include <algorithm>
#include <cmath>

#include "table.h"

namespace bcart::short_tree {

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
  for (int i = 0; i < all.n; ++i)
    all.scores[i] += precision(all[0][i] / 2, all[2][i] / 2 - all.gains[i]), all.gains[i] = 0;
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
    const double* __restrict weights = c ? all[std::max(c, 0)] : firsts, sign = c < 0 ? -1 : 1,
                             prior = c < 0 ? together : each;
    if (tabulated) {
      const double* __restrict own = tabulated + (c < 0) * n_tabulated;
      for (int i = 0; i < all.n; ++i) all.scores[i] += sign * own[int(weights[i])];
    } else if (each) {
      for (int i = 0; i < all.n; ++i)
        all.scores[i] += sign * BranchlessLogGamma(prior + (weights[i] > 0 ? weights[i] : 0));
    } else {
      for (int i = 0; i < all.n; ++i)
        all.scores[i] += sign * weights[i] * Log(weights[i] > 1e-300 ? weights[i] : 1e-300);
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
  const double exposure = all.constants[0], total = all.constants[1], power = all.constants[2];
  const double prior = PowerScore(exposure, total, power);
  for (int i = 0; i < all.n; ++i) all.scores[i] = PowerScore(all[0][i] + exposure, all[1][i] + total, power) - prior;
}

// Each treatment has three sums: a contrast's information and departure, and its own rows. The leaf's rows stand
// third. Any further sums are what each treatment would earn, and the leaf earns the most of those, or nothing.
// `controls` is room for the rows that the treatments leave.
inline void ScoreEffects(const Leaves all, double* __restrict controls) {
  const double least = all.constants[0];
  const int n_treatments = all.n_sums > 4 ? all.constants[1] : 1;
  std::fill_n(all.scores, all.n, 0), std::copy_n(all[2], all.n, controls);
  for (int sum = 1 + 3 * n_treatments; sum < all.n_sums; ++sum)
    for (int i = 0; i < all.n; ++i) all.scores[i] = all.scores[i] > all[sum][i] ? all.scores[i] : all[sum][i];
  for (int arm = 0; arm < n_treatments; ++arm) {
    const int first = 3 * arm + (arm > 0);
    const double* __restrict information = all[first], * __restrict departure = all[first + 1], * __restrict rows = all[3 * arm + 3];
    for (int i = 0; i < all.n; ++i) {
      const double precision = 1 + information[i],
                   score = (departure[i] * departure[i] / precision - Log(precision)) / 2;
      controls[i] -= rows[i];
      all.scores[i] = (rows[i] >= least) & (controls[i] >= least) ? all.scores[i] + score : kNever;
    }
  }
}

inline void ScoreHazards(const Leaves all, bool are_tied) {
  const GammaPrior factor{all.constants[0], all.constants[0]};
  for (int i = 0; i < all.n; ++i)
    all.scores[i] = HazardsScore([&](int sum) { return all[sum][i]; }, all.n_sums / 2, all.constants, factor, are_tied);
}

}  // namespace bcart::short_tree
