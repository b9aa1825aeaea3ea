// What Python hands to a search. `_search/short/layout.py` fills in these structures.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "../../model/families.h"

namespace bcart::short_tree {

using std::size_t;

constexpr double kNever = -std::numeric_limits<double>::infinity();
constexpr int kMostLeaves = 32;

// A code is a value's rank, or its level. A missing value has the code `n_codes`.
struct Column {
  const void* codes;  // by row, in 16 bits unless `is_wide`
  int64_t is_wide, n_codes, categorical, has_missing;
  int64_t shift, n_bins;  // A bin holds `2 ** shift` codes. One more bin holds the missing values.
  int64_t byte;           // its place in a row of `SearchTable::bins`, or -1
  int64_t direction, stand_in;
  double log_prior;    // of one rule; minus infinity if it is never split on
  double log_density;  // of the model's cuts among the codes
  double hurdle;       // the evidence that a split on it needs

  template <class Use>
  void WithCodes(Use use) const {
    is_wide ? use(static_cast<const uint32_t*>(codes)) : use(static_cast<const uint16_t*>(codes));
  }
};

// Some of the statistics, and what one integer step of each is worth.
struct Reading {
  int64_t n;
  const int64_t* at;
  const double* units;
};

// As `FAMILIES` in `_model/leaves/families.py`, which gives each one's sums and constants.
enum FamilyKind { kInJax, kMean, kMeanAndSpread, kClasses, kRates, kPower, kEffect, kHazards, kTiedHazards };

struct Family {
  int64_t kind;
  Reading sums;
  const double* constants;
  int64_t n_tabulated;
  const double* tabulated;  // by whole weight: the parts of a score that need a logarithm
};

struct SearchTable {
  int64_t n_rows, n_columns, n_bytes, words, zoom_bits;
  const Column* columns;
  const uint8_t* bins;  // [row][byte]

  // Of one repeat of each row. The first is what `min_samples_leaf` counts.
  int64_t n_binned, n_statistics, weight_at;  // Histograms hold the first `n_binned`.
  const int64_t* statistics;                  // [row][statistic]
  double least_size;

  Family rough, exact;  // Cuts are scanned by the first, and trees are judged by the second.
  int64_t is_rough;     // whether those differ
  const double* costs;  // [class][label], if the loss is the cost of the mistakes

  // A node's values are each sum after the first, over the first. They order levels and leaves.
  Reading ratio;
  double prior_denominator, prior_numerator;

  // Five sums for each contrast that `evidence.h` tests. With none, no split is tested.
  Reading contrasts;
  int64_t is_multinomial, n_clusters;
  const int32_t* clusters;  // by row
  double opening_cost;

  int64_t most_leaves, max_depth, depth_is_free;
  const double *by_leaves, *by_split_depth;
  const int32_t* top;  // the splits that the user fixed, as a packed tree
};

struct Sample {
  const int32_t* counts;  // by row
  double grain;           // the repeats that a count of 1 stands for
  const double* cluster_repeats;
  double error_rate, shape, base;  // as in `Objective`
};

class Card;

// What a search leaves to others. If either is null, it does that work itself.
struct Callbacks {
  int (*score)(const double* sums, int64_t stride, int64_t n, double* scores, double* gains);  // 0, or else it stops
  Card* card;
  int64_t slot;  // of its sample on the card
};

// Thrown between passes over the rows, when all that a search has kept is whole.
struct Stopped {};

}  // namespace bcart::short_tree
