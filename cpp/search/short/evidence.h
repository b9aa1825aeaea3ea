// How far a split's two sides differ, against the noise that their own rows show.
//
// A contrast gives each row an amount and a base, and a node's value is the ratio of their sums. The
// evidence is on the scale of a log likelihood ratio, and is the lesser of two tests. One pools the node's
// noise, so that a side with none of the rare large amounts does not seem certain. The other takes each
// side's own noise, with its own degrees of freedom, so that a few outliers prove nothing.
#pragma once

#include <cmath>

#include "host_passes.h"

namespace bcart::short_tree {

class Evidence {
 public:
  Evidence(const SearchTable& table, const Sample& sample, HostPasses& passes)
      : table_(table), sample_(sample), passes_(passes) {}

  double Of(const Region* region, const Rule& rule, const Region* left, const Region* right) {
    const int n_contrasts = table_.contrasts.n / kMoments;
    double most = 0, deviance = 0;
    const ClusterSums* clusters = table_.n_clusters ? &passes_.ByCluster(region, rule) : nullptr;
    for (int contrast = 0; contrast < n_contrasts; ++contrast) {
      const Moments sides[2] = {Read(left, contrast), Read(right, contrast)};
      if (table_.is_multinomial) {
        deviance += Fit(sides[0].amount, sides[0].base) + Fit(sides[1].amount, sides[1].base) -
                    Fit(sides[0].amount + sides[1].amount, sides[0].base + sides[1].base);
      } else {
        most = std::max(most, Test(sides, clusters, contrast));
      }
    }
    // Classes of independent rows have no noise but the multinomial's.
    return table_.is_multinomial ? std::max(deviance, 0.0) : most;
  }

 private:
  static constexpr int kMoments = 5;

  struct Moments {
    double amount, base, amount_squares, products, base_squares;

    double SquaresAbout(double value) const {
      const double squares = amount_squares - 2 * value * products + value * value * base_squares;
      return std::max(squares, 1e-13 * amount_squares);
    }
  };

  static double Square(double x) { return x * x; }
  static double Fit(double count, double total) { return count > 0 ? count * std::log(count / total) : 0; }

  double Unit(int contrast, int moment) const {
    return table_.contrasts.units[kMoments * contrast + moment] * sample_.grain;
  }

  Moments Read(const Region* region, int contrast) const {
    const auto sum = [&](int k) {
      return region->sums[table_.contrasts.at[kMoments * contrast + k]] * Unit(contrast, k);
    };
    return {sum(0), sum(1), sum(2), sum(3), sum(4)};
  }

  // What the variance of the left side's excess is, and how many independent parts it rests on.
  struct Noise {
    double pooled, own, parts;
  };

  double Test(const Moments sides[2], const ClusterSums* clusters, int contrast) const {
    const auto &left = sides[0], &right = sides[1];
    if (!(left.base > 0 && right.base > 0)) return 0;
    const double base = left.base + right.base, value = (left.amount + right.amount) / base;
    const double excess = left.amount - value * left.base, pulls[2] = {right.base / base, left.base / base};
    const double squares = left.SquaresAbout(value) + right.SquaresAbout(value);
    const double base_squares = left.base_squares + right.base_squares;
    if (!(squares > 0 && base_squares > 0)) return 0;

    double reach = 0, leverage = 0;
    Noise noise{0, 0, 0};
    for (int side = 0; side < 2; ++side) {
      const Moments& own = sides[side];
      reach += Square(pulls[side]) * own.base_squares;
      leverage += Square(pulls[side] / own.base) * own.base_squares;
      noise.own += Square(pulls[side]) * own.SquaresAbout(own.amount / own.base);
    }
    // A row's variance may grow with its base, as with exposures, or with the square, as with weights.
    noise.pooled = squares * std::max(pulls[0] * pulls[1], reach / base_squares), noise.parts = 1 / leverage;
    if (clusters) {
      const Noise wider = Clustered(sides, pulls, squares, reach, *clusters, contrast);
      noise = {std::max(noise.pooled, wider.pooled), wider.own, wider.parts};
    }

    const double rows = base * base / base_squares,
                 explained = std::min(Square(excess) / noise.pooled / rows, 1 - 1e-15);
    const double by_pooled = -std::max(rows - 2, 0.0) / 2 * std::log1p(-explained);
    const double by_own =
        std::max(noise.parts - 1.5, 0.0) / 2 * std::log1p(Square(excess) / (noise.own * noise.parts + 1e-300));
    return std::min(by_pooled, by_own);
  }

  // A cluster that a resample holds twice counts as two.
  Noise Clustered(const Moments sides[2], const double pulls[2], double squares, double reach,
                  const ClusterSums& clusters, int contrast) const {
    const int width = 2 * table_.contrasts.n / kMoments;
    const double base = sides[0].base + sides[1].base, value = (sides[0].amount + sides[1].amount) / base;
    const double values[2] = {sides[0].amount / sides[0].base, sides[1].amount / sides[1].base};
    const double shares[2] = {pulls[0] / sides[0].base, pulls[1] / sides[1].base};
    const double amount_unit = Unit(contrast, 0), base_unit = Unit(contrast, 1);
    double own = 0, leverage = 0, total_squares = 0, size_squares = 0, imbalance = 0;
    for (int32_t cluster : clusters.met) {
      const int64_t* cell = &clusters.cells[size_t(cluster) * 2 * width + 2 * contrast];
      const double amounts[2] = {cell[0] * amount_unit, cell[width] * amount_unit};
      const double bases[2] = {cell[1] * base_unit, cell[width + 1] * base_unit};
      const double once = 1 / sample_.cluster_repeats[cluster], size = bases[0] + bases[1];
      own += once *
             Square(pulls[0] * (amounts[0] - values[0] * bases[0]) - pulls[1] * (amounts[1] - values[1] * bases[1]));
      leverage += once * Square(shares[0] * bases[0] + shares[1] * bases[1]);
      total_squares += once * Square(amounts[0] + amounts[1] - value * size), size_squares += once * Square(size);
      imbalance += once * Square(pulls[0] * bases[0] - pulls[1] * bases[1]);
    }
    // The pooled variance has a part that the rows of a cluster share, as in Moulton's design effect.
    const double base_squares = sides[0].base_squares + sides[1].base_squares, each = squares / base_squares;
    const double pairs = size_squares - base_squares;
    const double shared = pairs > 1e-9 * base_squares ? std::clamp((total_squares - squares) / pairs, 0.0, each) : 0;
    return {(each - shared) * reach + shared * imbalance, own, 1 / leverage};
  }

  const SearchTable& table_;
  const Sample& sample_;
  HostPasses& passes_;
};

}  // namespace bcart::short_tree
