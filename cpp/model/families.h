// One leaf's score in the families that the search and the sampler share. `_model/leaves/families.py` lists them.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "../tree/tree.h"

namespace bcart {

constexpr double kLogTwo = 0.6931471805599453;

template <class To, class From>
BCART_ALSO_ON_GPU inline To BitsAs(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// Of a positive number, to 15 digits, with no branch and no call.
BCART_ALSO_ON_GPU inline double Log(double x) {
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
BCART_ALSO_ON_GPU inline double Exp(double x) {
  const double shifted = x / kLogTwo + 0x1.8p52, whole = shifted - 0x1.8p52;
  const double rest = x - whole * 0.6931471803691238 - whole * 1.9082149292705877e-10;
  double series = 1;
#ifndef __CUDACC__
#pragma GCC unroll 13
#endif
  for (int term = 13; term; --term) series = 1 + rest * (1.0 / term) * series;
  return series * BitsAs<double>((BitsAs<uint64_t>(shifted) + 1023) << 52);
}

BCART_ALSO_ON_GPU inline double BranchlessLogGamma(double x) {
  const double small = x < 8 ? x : 8, ends = small * (small + 7);
  const double product = ends * (ends + 6) * (ends + 10) * (ends + 12);  // of x, x + 1, ... x + 7
  const double rising = x < 8 ? product : 1, large = x + (x < 8 ? 8 : 0), inverse = 1 / large,
               square = inverse * inverse;
  const double series =
      1. / 12 - square * (1. / 360 - square * (1. / 1260 - square * (1. / 1680 - square * (1. / 1188))));
  return (large - 0.5) * Log(large) - large + 0.9189385332046727 + series * inverse - Log(rising);
}

// log E[r^count exp(-r exposure)], for a rate r of this gamma law.
struct GammaPrior {
  double shape, rate, constant = shape * Log(rate) - BranchlessLogGamma(shape);
  BCART_ALSO_ON_GPU double operator()(double count, double exposure) const {
    return constant + BranchlessLogGamma(shape + count) - (shape + count) * Log(rate + (exposure > 0 ? exposure : 0));
  }
};

// Tweedie's quasi-likelihood, integrated by Laplace's method. The sums include the prior's.
BCART_ALSO_ON_GPU inline double PowerScore(double exposure, double total, double power) {
  const double log_exposure = Log(exposure), log_total = Log(total);
  return Exp((2 - power) * log_total + (power - 1) * log_exposure) / ((1 - power) * (2 - power)) -
         (power * log_total + (1 - power) * log_exposure) / 2;
}

// Of an effect with a standard normal prior.
BCART_ALSO_ON_GPU inline double EffectScore(double information, double departure) {
  const double precision = 1 + information;
  return (departure * departure / precision - Log(precision)) / 2;
}

// Of one factor on the hazards of intervals from `first` to `last`, as `_match_gamma` has it in Python.
template <class Sum>
BCART_ALSO_ON_GPU double TiedEvidence(Sum sum, int n_intervals, const double* constants, int first, int last) {
  const double shape = constants[0], *hazards = constants + 3;
  double rate = shape, count = shape, typical = 1e-9, bend = 0, peak = 0;
  for (int j = first; j < last; ++j) rate += sum(n_intervals + j), count += sum(j), typical += sum(j) * hazards[j];
  typical /= count;
  double factor = std::log1p(count * typical / rate) / typical;
  for (int step = 0, is_last = false; !is_last; ++step) {
    double pull = shape;
    bend = peak = 0;
    for (int j = first; j < last; ++j) {
      if (!sum(j)) continue;
      const double scaled = factor * hazards[j], fails = -std::expm1(-scaled), slope = scaled * (1 - fails) / fails;
      pull += sum(j) * slope, bend += sum(j) * slope * (slope + scaled - 1), peak += sum(j) * Log(fails);
    }
    const double change = fmin(fmax(Log(pull / (rate * factor)) / (1 + bend / pull), -1.0), 1.0);
    is_last = step == 4 || fabs(change) < 1e-7;
    if (!is_last) factor *= std::exp(change);
  }
  const double matched = rate * factor + bend, width = BranchlessLogGamma(matched) - matched * (Log(matched) - 1);
  return peak + shape * Log(shape * factor) - rate * factor + width - BranchlessLogGamma(shape);
}

// `sum(j)` is an interval's events and, after those of all intervals, the hazards outlived in it.
template <class Sum>
BCART_ALSO_ON_GPU double HazardsScore(Sum sum, int n_intervals, const double* constants, const GammaPrior& factor,
                                      bool are_tied) {
  const auto evidence = [&](int first, int last) {
    if (are_tied) return TiedEvidence(sum, n_intervals, constants, first, last);
    double seen = 0, expected = 0;
    for (int j = first; j < last; ++j) seen += sum(j), expected += sum(n_intervals + j);
    return factor(seen, expected);
  };
  double one = constants[1] + evidence(0, n_intervals), each = constants[2];
  for (int j = 0; j < n_intervals; ++j) each += evidence(j, j + 1);
  return fmax(one, each) + std::log1p(std::exp(-fabs(one - each)));
}

}  // namespace bcart
