// The leaf models that the short tree's kernel scores itself. Others are scored in XLA.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "../../model/log_gamma.h"

namespace bcart::short_tree {

// As `_Table` in _short/kernel.py, which documents the fields.
struct Table {
  int64_t n_rows, n_columns, words, n_bins, zoom_bits, min_count, n_classes, plug_in, by_error, n_tabulated,
      n_costs, min_samples_arm;
  double weight_unit, value_unit, shrinkage, concentration;
  const int32_t *codes, *n_codes, *categorical, *has_missing, *shifts, *directions, *counts, *labels;
  const uint16_t* bins;
  const int64_t *weights, *values;
  const double *log_priors, *log_densities, *tabulated, *costs;
};

// A leaf is worth `score + rate * gain`, at the job's rate.
struct Terms {
  double score, gain;
};

// Sums are each class's weight. `kClasses` is 0 where their number is known only at run time.
template <int kClasses>
struct Classes {
  const Table& table;
  const double prior_rows = table.plug_in ? 0 : table.concentration;
  const double constant = table.plug_in ? 0 : LogGamma(width() * prior_rows) - width() * LogGamma(prior_rows);

  int width() const { return kClasses ? kClasses : table.n_classes; }
  int64_t Payload(int row, int64_t) const { return table.labels[row]; }
  void Add(int64_t* sums, int64_t weight, int64_t label) const { sums[label] += weight; }

  int64_t Weight(const int64_t* sums) const {
    int64_t total = 0;
    for (int c = 0; c < width(); ++c) total += sums[c];
    return total;
  }

  // Of one class's weight, or of all classes' together, whose table comes second.
  double Term(int64_t weight, bool of_all) const {
    if (weight < table.n_tabulated) return table.tabulated[of_all * table.n_tabulated + weight];
    const double count = weight * table.weight_unit + (of_all ? width() : 1) * prior_rows;
    return !table.plug_in ? LogGamma(count) : count > 0 ? count * std::log(count) : 0;
  }

  // What the rows cost under the label that the leaf will have.
  double Cost(const int64_t* sums) const {
    double least = INFINITY, cost = 0;
    for (int label = 0; label < width(); ++label) {
      double own = 0, prior = 0;
      for (int c = 0; c < width(); ++c) {
        own += sums[c] * table.weight_unit * table.costs[c * width() + label];
        prior += prior_rows * table.costs[c * width() + label];
      }
      if (own + prior < least) least = own + prior, cost = own;
    }
    return cost;
  }

  // What a monotone tree keeps in order: here the last class's probability.
  double Prediction(const int64_t* sums, int64_t weight) const {
    return (sums[width() - 1] * table.weight_unit + prior_rows) / (weight * table.weight_unit + width() * prior_rows);
  }

  Terms Of(const int64_t* sums, int64_t weight) const {
    double score = constant - Term(weight, true);
    int64_t most = 0;
    for (int c = 0; c < width(); ++c) score += Term(sums[c], false), most = std::max(most, sums[c]);
    if (table.n_costs) return {score, -Cost(sums)};
    return {score, table.by_error ? (most - weight) * table.weight_unit : 0};
  }
};

// Sums are the weight and the weighted target. The variance is shared, and the rate is its inverse.
struct Normal {
  const Table& table;

  int width() const { return 2; }
  int64_t Payload(int row, int64_t count) const { return table.values[row] * count; }
  void Add(int64_t* sums, int64_t weight, int64_t value) const { sums[0] += weight, sums[1] += value; }
  int64_t Weight(const int64_t* sums) const { return sums[0]; }

  double Prediction(const int64_t* sums, int64_t weight) const {
    return sums[1] * table.value_unit / (weight * table.weight_unit + table.shrinkage);
  }

  Terms Of(const int64_t* sums, int64_t weight) const {
    const double precision = weight * table.weight_unit + table.shrinkage, total = sums[1] * table.value_unit;
    const double occam = weight < table.n_tabulated ? table.tabulated[weight]
                         : table.plug_in            ? 0
                                                    : std::log(table.shrinkage / precision) / 2;
    return {occam, total * total / (2 * precision)};
  }
};

// Sums are the information and the departure, then each arm's rows. A row's label is its arm.
struct Effects {
  const Table& table;

  int width() const { return 4; }
  int64_t Payload(int row, int64_t count) const { return count << 32 | row; }
  int64_t Weight(const int64_t* sums) const { return sums[0]; }
  double Prediction(const int64_t*, int64_t) const { return 0; }  // Effects are kept in no order.

  void Add(int64_t* sums, int64_t weight, int64_t payload) const {
    const int64_t count = payload >> 32, row = uint32_t(payload), treated = table.labels[row] * count;
    sums[0] += weight, sums[1] += table.values[row] * count, sums[2] += count - treated, sums[3] += treated;
  }

  Terms Of(const int64_t* sums, int64_t weight) const {
    if (std::min(sums[2], sums[3]) < table.min_samples_arm) return {-INFINITY, 0};
    const double precision = 1 + weight * table.weight_unit, departure = sums[1] * table.value_unit;
    return {(departure * departure / precision - std::log(precision)) / 2, 0};
  }
};

}  // namespace bcart::short_tree
