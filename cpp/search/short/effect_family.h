// The score of a leaf of an effect tree, as `_model/leaves/effect.py` has it.
#pragma once

#include "families.h"

namespace bcart::short_tree {

// Each treatment has three sums: a contrast's information and departure, and its own rows. The leaf's rows stand
// third. Any further sums are what each treatment would earn, and the leaf earns the most of those, or nothing.
// `controls` is room for the rows that the treatments leave.
inline void ScoreContrasts(const Leaves all, double* __restrict controls) {
  const double least = all.constants[0];
  const int n_treatments = all.n_sums > 4 ? all.constants[1] : 1;
  std::fill_n(all.scores, all.n, 0), std::copy_n(all[2], all.n, controls);
  for (int sum = 1 + 3 * n_treatments; sum < all.n_sums; ++sum)
    for (int i = 0; i < all.n; ++i) all.scores[i] = all.scores[i] > all[sum][i] ? all.scores[i] : all[sum][i];
  for (int arm = 0; arm < n_treatments; ++arm) {
    const int first = 3 * arm + (arm > 0);
    const double *__restrict information = all[first], *__restrict departure = all[first + 1], *__restrict rows = all[3 * arm + 3];
    for (int i = 0; i < all.n; ++i) {
      const double precision = 1 + information[i], score = (departure[i] * departure[i] / precision - Log(precision)) / 2;
      controls[i] -= rows[i];
      all.scores[i] = (rows[i] >= least) & (controls[i] >= least) ? all.scores[i] + score : kNever;
    }
  }
}

}  // namespace bcart::short_tree
