// Draws rules, as _model/rule_prior.py and _sampler/moves/rule_proposal.py do.
#pragma once

#include "../../native/arrays.h"
#include "draft.h"
#include "streams.h"

namespace bcart {

struct RuleSpace {
  const int32_t* n_bins;
  const bool *has_missing, *categorical;
  const int32_t* n_numbered;
  const uint32_t* level_masks;
  const double* log_prior;
  const int32_t *column_of_share, *n_shares;

  static RuleSpace From(Arrays& in) {
    return {in.Next(), in.Next(), in.Next(), in.Next(), in.Next(), in.Next(), in.Next(), in.Next()};
  }

  // With missing values, each cut has two numbers.
  BCART_ALSO_ON_GPU void SetCut(const Slot& rule, int column, int number) const {
    const int doubled = has_missing[column];
    rule.Clear(column << kColumnShift | (number & doubled) << kMissingBit | number >> doubled);
  }

  // Completes a rule whose subset is written.
  BCART_ALSO_ON_GPU void SetTestOfSubset(const Slot& rule, int column) const {
    const uint32_t missing_left = rule.subset[n_bins[column] >> 5] >> (n_bins[column] & 31) & 1;
    *rule.test = column << kColumnShift | missing_left << kMissingBit;
  }

  BCART_ALSO_ON_GPU void DrawOn(const Slot& rule, int column, Randoms randoms) const {
    const int number = randoms.Index(kRule, n_numbered[column]);
    if (!categorical[column]) return SetCut(rule, column, number);
    for (int word = 0; word < rule.words; ++word) {
      const uint32_t bits = !n_numbered[column] ? randoms.Word(kCoins + word) : word ? 0 : 2 * number;
      rule.subset[word] = (bits | !word) & level_masks[column * rule.words + word];
    }
    SetTestOfSubset(rule, column);
  }

  BCART_ALSO_ON_GPU void Draw(const Slot& rule, Randoms randoms) const {
    DrawOn(rule, column_of_share[randoms.Index(kColumn, *n_shares)], randoms);
  }
};

struct RuleProposal {
  static constexpr int kSlotBits = 12, kSlots = 1 << kSlotBits, kQuantiles = 8192;

  uint32_t *tests, *subsets;
  const double* log_densities;
  const int32_t* quantiles;
  const double* log_prior_share;

  static RuleProposal From(Arrays& in) { return {in.Next(), in.Next(), in.Next(), in.Next(), in.Next()}; }

  BCART_ALSO_ON_GPU RuleProposal Nth(int64_t index, int words) const {
    return {tests + index * kSlots, subsets + index * kSlots * words, log_densities + index * kSlots,
            quantiles + index * kQuantiles, log_prior_share + index};
  }

  BCART_ALSO_ON_GPU void Draw(const Slot& rule, const RuleSpace& space, Randoms randoms) const {
    const int slot = quantiles[randoms.Index(kComponent, kQuantiles)];
    if (slot < 0) return space.Draw(rule, randoms);
    rule.Take({tests + slot, subsets + slot * rule.words, rule.words});
  }

  BCART_ALSO_ON_GPU double LogDensity(const Slot& rule, const RuleSpace& space) const {
    uint32_t subset = 0;
    for (int word = 0; word < rule.words; ++word) subset += rule.subset[word];
    const int slot = (*rule.test ^ subset * 0x85EBCA6B) * 0x9E3779B1 >> (32 - kSlotBits);
    return rule.Equals({tests + slot, subsets + slot * rule.words, rule.words})
               ? log_densities[slot]
               : *log_prior_share + space.log_prior[rule.Column()];
  }
};

// As in _sampler/moves/surrogate.py.
struct ColumnPairs {
  static constexpr int kTicks = 1024, kMostNudge = 48, kEntries = 32;

  const int32_t* partners;
  const bool* opposed;
  const double* log_odds;
  const int32_t *cut_at, *spans;

  static ColumnPairs From(Arrays& in) { return {in.Next(), in.Next(), in.Next(), in.Next(), in.Next()}; }

  BCART_ALSO_ON_GPU ColumnPairs Nth(int64_t index, int n_columns) const {
    const int64_t entries = index * n_columns * kEntries, ticks = index * n_columns * kTicks;
    return {partners + entries, opposed + entries, log_odds + entries, cut_at + ticks, spans + ticks};
  }

  BCART_ALSO_ON_GPU int32_t SpanOf(int column, int cut) const {
    return spans[column * kTicks + (cut < kTicks ? cut : kTicks - 1)];
  }
};

}  // namespace bcart
