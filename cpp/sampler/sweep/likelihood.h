// The likelihoods of the leaves that have one value or curve, as in _model/leaves.
#pragma once

#include "../../model/log_gamma.h"
#include "logs.h"

namespace bcart {

// As in _model/leaves/base.py.
enum LeafKind { kClasses, kSharedVariance, kLeafVariance, kRateLeaf, kPowerLeaf, kEffectLeaf, kHazardsLeaf, kTiedLeaf };
enum LeafConstant { kPlugIn, kConcentration, kShrinkage = kConcentration, kShape, kRate, kScale, kRows, kSquares };
// From `kRateLeaf` on. Two sums are named by their places, but hazards have their family's constants instead.
enum FamilyConstant { kOfTree, kOfHazards, kBaseAt = kOfHazards, kAmountAt, kPriorBase, kPriorAmount, kVariancePower };

// Some leaves' part in the log likelihood is `sum + log(product) / 2`, and what they explain.
struct Terms {
  double sum = 0, product = 1, explained = 0;
};

struct Likelihood {
  int kind, n_statistics;
  const double *units, *constants;
  // `OfClass` and `OfLeaf` in turn, for whole weights below `n_tabulated`.
  const double* tabulated = nullptr;
  int64_t n_tabulated = 0;

  BCART_ALSO_ON_GPU Terms Over(const Sums& sums, Span span) const {
    if (kind == kSharedVariance) return OfNormals(sums, span);
    Terms terms;
    if (kind >= kRateLeaf) return terms.sum = OfFamily(sums, span), terms;
    if (kind == kLeafVariance) terms = OfNormals(sums, span), terms.explained = 0;
    for (int leaf = span.first; leaf <= span.last; ++leaf)
      terms.sum += kind == kClasses ? OfCounts(sums, leaf) : OfVariance(sums, leaf);
    return terms;
  }

  BCART_ALSO_ON_GPU double OfTree(const Terms& all) const {
    if (kind == kClasses) return all.sum;
    if (kind >= kRateLeaf) return all.sum + constants[kOfTree];
    const double own = all.sum + std::log(all.product) / 2;
    return kind == kLeafVariance
               ? own
               : own + of_all_rows_ - OfResidual(constants[kRows], constants[kSquares] - all.explained);
  }

  // The rise in log likelihood if some leaves replace others, in a tree that explains so much.
  // With `LogBounds`, it is a bound from above.
  template <class Logs>
  BCART_ALSO_ON_GPU double Rise(const Terms& added, const Terms& removed, double explained, Logs logs) const {
    if (kind == kClasses || kind >= kRateLeaf) return added.sum - removed.sum;
    const double own = added.sum - removed.sum + logs.Upper(added.product / removed.product) / 2;
    if (kind == kLeafVariance) return own;
    const double residual = constants[kSquares] - explained;
    const double growth = Rate(residual + removed.explained - added.explained) / Rate(residual);
    return own - (constants[kShape] + constants[kRows] / 2) * logs.LowerNearOne(growth);
  }

  BCART_ALSO_ON_GPU double OfClass(double count) const {
    if (constants[kPlugIn]) return count > 0 ? count * std::log(count) : 0;
    return LogGamma(count + constants[kConcentration]) - of_prior_;
  }

  BCART_ALSO_ON_GPU double OfLeaf(double count) const {
    if (constants[kPlugIn]) return -OfClass(count);
    return of_whole_prior_ - LogGamma(count + n_statistics * constants[kConcentration]);
  }

  // Once, where the constants can be read.
  BCART_ALSO_ON_GPU void Prepare() {
    if (kind == kClasses) {
      of_prior_ = LogGamma(constants[kConcentration]);
      of_whole_prior_ = LogGamma(n_statistics * constants[kConcentration]);
    } else if (kind >= kHazardsLeaf) {
      gamma_ = {constants[kOfHazards], constants[kOfHazards]};
    } else if (kind == kRateLeaf) {
      gamma_ = {constants[kPriorAmount], constants[kPriorBase]};
    } else if (kind == kPowerLeaf) {
      of_prior_ = PowerScore(constants[kPriorBase], constants[kPriorAmount], constants[kVariancePower]);
    } else if (kind != kEffectLeaf) {
      of_prior_ = constants[kShape] * std::log(constants[kRate]) - LogGamma(constants[kShape]);
      of_each_row_ = kLogRootTwoPi + std::log(constants[kScale]);
      of_all_rows_ = OfRows(constants[kRows]);
    }
  }

  double of_prior_ = 0, of_whole_prior_ = 0, of_each_row_ = 0, of_all_rows_ = 0;
  GammaPrior gamma_ = {0, 0, 0};

 private:
  // Out of line, so that the loop of the usual leaves stays small.
  __attribute__((noinline)) BCART_ALSO_ON_GPU double OfFamily(const Sums sums, Span span) const {
    double total = 0;
    for (int leaf = span.first; leaf <= span.last; ++leaf) {
      const auto sum = [&](int at) { return sums.At(at, leaf) * units[at]; };
      if (kind >= kHazardsLeaf) {
        total += HazardsScore([&](int at) { return sum(at + 1); }, n_statistics / 2, constants + kOfHazards, gamma_,
                              kind == kTiedLeaf);
        continue;
      }
      const double base = sum(constants[kBaseAt]), amount = sum(constants[kAmountAt]), prior = constants[kPriorBase];
      if (kind == kRateLeaf) total += gamma_(amount, base);
      else if (kind == kEffectLeaf) total += EffectScore(base / prior, amount / std::sqrt(prior));
      else total += PowerScore(base + prior, amount + constants[kPriorAmount], constants[kVariancePower]) - of_prior_;
    }
    return total;
  }

  // The first class has what the others leave.
  BCART_ALSO_ON_GPU double OfCounts(const Sums& sums, int leaf) const {
    if (int64_t rest = sums.At(0, leaf); rest < n_tabulated) {
      double score = tabulated[2 * rest + 1];
      for (int label = 1; label < n_statistics; ++label) {
        rest -= sums.At(label, leaf);
        score += tabulated[2 * sums.At(label, leaf)];
      }
      return score + tabulated[2 * rest];
    }
    double rest = sums.At(0, leaf) * units[0], score = OfLeaf(rest);
    for (int label = 1; label < n_statistics; ++label) {
      const double count = sums.At(label, leaf) * units[label];
      rest -= count;
      score += OfClass(count);
    }
    return score + OfClass(rest > 0 ? rest : 0);
  }

  BCART_ALSO_ON_GPU Terms OfNormals(const Sums sums, Span span) const {
    const double shrinkage = constants[kShrinkage], of_counts = units[0], of_totals = units[1];
    Terms terms;
    for (const int64_t *leaf = &sums.At(0, span.first), *last = &sums.At(0, span.last); leaf <= last; ++leaf) {
      const double total = leaf[sums.padding] * of_totals, inverse = 1 / (*leaf * of_counts + shrinkage);
      terms.explained += total * total * inverse, terms.product *= shrinkage * inverse;
      if (__builtin_expect(terms.product < 1e-100, false) && !constants[kPlugIn])
        terms.sum += std::log(terms.product) / 2, terms.product = 1;
    }
    if (constants[kPlugIn]) terms.product = 1;
    return terms;
  }

  BCART_ALSO_ON_GPU double OfVariance(const Sums& sums, int leaf) const {
    const double count = sums.At(0, leaf) * units[0], total = sums.At(1, leaf) * units[1];
    const double explained = total * total / (count + constants[kShrinkage]);
    return OfRows(count) - OfResidual(count, sums.At(2, leaf) * units[2] - explained);
  }

  BCART_ALSO_ON_GPU double Rate(double residual) const { return constants[kRate] + (residual > 0 ? residual / 2 : 0); }

  // The first less the second is the integral over a variance.
  BCART_ALSO_ON_GPU double OfRows(double count) const {
    return of_prior_ - count * of_each_row_ + LogGamma(constants[kShape] + count / 2);
  }
  BCART_ALSO_ON_GPU double OfResidual(double count, double residual) const {
    return (constants[kShape] + count / 2) * std::log(Rate(residual));
  }
};

}  // namespace bcart
