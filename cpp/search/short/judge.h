// What a split, and so a tree, is worth over one leaf on the same rows.
#pragma once

#include "evidence.h"
#include "scores.h"

namespace bcart::short_tree {

inline const auto kLogs = [] {
  std::array<double, 1024> logs{};
  for (size_t i = 1; i < logs.size(); ++i) logs[i] = std::log(i);
  return logs;
}();

// The log of how many of the model's cuts lie in a gap of so many codes.
inline double LogCuts(const Column& column, int gap) {
  const double cuts = (gap < int(kLogs.size()) ? kLogs[std::max(gap, 1)] : std::log(gap)) + column.log_density;
  return (cuts + std::abs(cuts)) / 2;  // at least 0, with no branch to guess
}

// The least of the first statistic that a leaf may hold.
inline int64_t LeastSize(const SearchTable& table, const Sample& sample) {
  return std::clamp(std::ceil(table.least_size / sample.grain * (1 - 1e-9)), 1.0, 0x1p62);
}

// A value that orders leaves, from the sums that `sum(statistic)` gives.
template <class Sum>
double Prediction(const SearchTable& table, const Sample& sample, Sum sum) {
  const auto read = [&](int k) { return sum(table.ratio.at[k]) * table.ratio.units[k] * sample.grain; };
  return (read(1) + table.prior_numerator) / (read(0) + table.prior_denominator);
}

struct Worth : Terms {
  double margin;  // by which the evidence for its first split passes the hurdle, with what that split opens
};

struct Below {
  const Worth& worth;
  const Rule* rule;  // its first
};

class Judge {
 public:
  Judge(const SearchTable& table, const Sample& sample, const Callbacks& callbacks, Drafts& drafts, Passes& passes,
        HostPasses& host)
      : table_(table),
        drafts_(drafts),
        passes_(passes),
        evidence_(table, sample, host),
        least_size_(LeastSize(table, sample)),
        scores_(table, table.exact, sample, callbacks, (drafts.all_rows()->sums = host.Totals())[table.weight_at]) {
    for (int size = 2; size <= table.most_leaves; ++size)
      size_bonus_ = std::max(size_bonus_, table.by_leaves[size] - table.by_leaves[size - 1]);
  }

  bool tests_splits() const { return table_.contrasts.n; }

  // Gives every node of a tree its sums and its score as a leaf, in one batch.
  void Evaluate(Region* region, const Draft* tree) {
    divisions_.clear(), unscored_.clear();
    if (!has_root_) unscored_.push_back(drafts_.all_rows());
    Collect(region, tree);
    if (!divisions_.empty()) passes_.Divide(divisions_);
    for (const Division& division : divisions_) unscored_.insert(unscored_.end(), division.sides, division.sides + 2);
    const auto is_settled = [&](const Region* own) { return own->sums[0] < least_size_ || own->leaf.score > kNever; };
    unscored_.erase(std::remove_if(unscored_.begin(), unscored_.end(), is_settled), unscored_.end());
    scores_.Clear();
    for (const Region* own : unscored_) scores_.Append(own->sums.data());
    scores_.Score();
    for (size_t i = 0; i < unscored_.size(); ++i)
      if (scores_.scores()[i] > kNever) unscored_[i]->leaf = {scores_.scores()[i], scores_.gains()[i]};
    for (const Division& division : divisions_)
      split_at_.Put(KeyOf(division.region, division.rule), &splits_.emplace_back(SplitOf(division)));
    has_root_ = true;
  }

  // Of an evaluated split. One that is in doubt pays its hurdle in its own noise, where that is more than the
  // model's. One that clears its hurdle by far is worth what the model says, so the loss ranks such trees.
  Worth OfSplit(const Region* region, const Rule* rule, double rate, bool is_tested) {
    Split& split = **split_at_.Find(KeyOf(region, rule));
    if (!is_tested || !tests_splits() || split.terms.score == kNever) return {split.terms, 0};
    if (split.evidence < 0)
      split.evidence = evidence_.Of(region, *rule, drafts_.Side(region, rule, 0), drafts_.Side(region, rule, 1));
    const double value = split.terms.At(rate), margin = split.evidence - split.hurdle;
    const double dispersion = (value + split.hurdle + kSteadying) / (split.evidence + kSteadying);
    const double charged = margin < 0 ? margin - table_.opening_cost : margin;
    const double earned = std::max(dispersion * margin, margin > 0 ? value * margin / kClearMargin : kNever);
    if (dispersion <= 1 || earned >= value) return {split.terms, charged};
    const double gain = earned > 0 ? split.terms.gain * earned / value : 0;
    return {{earned - rate * gain, gain}, charged};
  }

  // A split that falls short may open the way to the next ones, if it adds enough to the evidence that they have
  // without it. If not, the subtree is worth less than a leaf, whatever the prior gives for its size.
  Worth Joined(Region* region, const Rule* rule, const Worth& split, const Below& left, const Below& right,
               double rate) {
    const Terms terms{split.score + left.worth.score + right.worth.score,
                      split.gain + left.worth.gain + right.worth.gain};
    if (terms.score == kNever) return {terms, split.margin};
    const double own = split.margin > 0
                           ? std::min(split.margin, BetweenNeighbours(region, rule, left.rule, right.rule, rate))
                           : split.margin;
    if (own >= 0) return {terms, own};
    double margin = own + std::max(left.worth.margin, 0.0) + std::max(right.worth.margin, 0.0);
    for (const Below* side : {&left, &right})
      if (margin >= 0 && side->worth.margin > 0) {
        const bool is_alike =
            side->rule->column == rule->column && !rule->subset.empty();  // One subset could do as much.
        margin -=
            is_alike ? side->worth.margin : std::clamp(MarginIn(region, side->rule, rate), 0.0, side->worth.margin);
      }
    if (margin >= 0) return {terms, margin};
    return {{std::min(terms.At(rate), margin) - size_bonus_, 0}, margin};
  }

  double Value(Region* region, const Draft* tree, double rate) {
    Evaluate(region, tree);
    return Of(region, tree, rate).At(rate);
  }

 private:
  static constexpr double kSteadying = 2;  // keeps a ratio of two small gains near 1
  static constexpr double kClearMargin = 3;

  struct Split {
    Terms terms;  // with the prior of all the rules that divide the rows alike
    double hurdle, evidence = -1;
  };

  static uint64_t KeyOf(const Region* region, const Rule* rule) { return Hash(region->key, rule->key); }

  // A split's least margin between the parts into which the next splits on its column divide its sides.
  // Among all the rows, it could borrow the difference that one of those makes.
  double BetweenNeighbours(Region* region, const Rule* rule, const Rule* left, const Rule* right, double rate) {
    const auto is_alike = [&](const Rule* next) { return next && next->column == rule->column; };
    if (!is_alike(left) && !is_alike(right)) return -kNever;
    if (rule->subset.empty()) {
      if (is_alike(left) && left->cut < rule->cut) region = Narrowed(region, left, 1);
      if (is_alike(right) && right->cut > rule->cut) region = Narrowed(region, right, 0);
      return MarginIn(region, rule, rate);
    }
    double least = -kNever;
    for (uint32_t first = 0; first <= is_alike(left); ++first)
      for (uint32_t second = 0; second <= is_alike(right); ++second) {
        Levels pair = rule->subset;
        for (size_t word = 0; word < pair.size(); ++word)
          pair[word] = (pair[word] & (is_alike(left) ? left->subset[word] ^ -first : ~0u)) |
                       (~pair[word] & (is_alike(right) ? right->subset[word] ^ -second : ~0u));
        least = std::min(least, MarginIn(Narrowed(region, drafts_.Subset(rule->column, pair), 0), rule, rate));
      }
    return least;
  }

  Region* Narrowed(Region* region, const Rule* rule, int side) {
    Evaluate(region, drafts_.Stump(rule));
    return drafts_.Side(region, rule, side);
  }

  // Infinite where the split leaves too few rows to say.
  double MarginIn(Region* region, const Rule* rule, double rate) {
    Evaluate(region, drafts_.Stump(rule));
    const Worth found = OfSplit(region, rule, rate, true);
    return found.score == kNever ? -kNever : found.margin;
  }

  void Collect(Region* region, const Draft* tree) {
    if (!tree->rule) return;
    Region* sides[2] = {drafts_.Side(region, tree->rule, 0), drafts_.Side(region, tree->rule, 1)};
    if (!split_at_.Find(KeyOf(region, tree->rule)))
      divisions_.push_back({region, tree->rule, {sides[0], sides[1]}, {}});
    Collect(sides[0], tree->sides[0]), Collect(sides[1], tree->sides[1]);
  }

  Split SplitOf(const Division& division) const {
    const Terms &whole = division.region->leaf, &left = division.sides[0]->leaf, &right = division.sides[1]->leaf;
    if (whole.score == kNever || left.score == kNever || right.score == kNever) return {{kNever, 0}, 0};
    const Column& column = table_.columns[division.rule->column];
    const auto& [low, high, n_seen] = division.notes;
    const double unseen = kLogTwo * (column.categorical * column.n_codes + column.has_missing - n_seen);
    const int gap = high[0] >= 0 && high[1] >= 0
                        ? low[1] - high[0]
                        : column.n_codes - std::max(high[0], high[1]) + std::min(low[0], low[1]);
    const double prior = column.log_prior + unseen + (column.categorical ? 0 : LogCuts(column, gap));
    return {{prior + left.score + right.score - whole.score, left.gain + right.gain - whole.gain},
            column.hurdle - unseen};
  }

  Worth Of(Region* region, const Draft* tree, double rate) {
    if (!tree->rule) return {{0, 0}, 0};
    const Worth left = Of(drafts_.Side(region, tree->rule, 0), tree->sides[0], rate);
    const Worth right = Of(drafts_.Side(region, tree->rule, 1), tree->sides[1], rate);
    return Joined(region, tree->rule, OfSplit(region, tree->rule, rate, true), {left, tree->sides[0]->rule},
                  {right, tree->sides[1]->rule}, rate);
  }

  const SearchTable& table_;
  Drafts& drafts_;
  Passes& passes_;
  Evidence evidence_;
  const int64_t least_size_;
  Scores scores_;
  double size_bonus_ = 0;
  bool has_root_ = false;
  std::vector<Division> divisions_;
  std::vector<Region*> unscored_;
  std::deque<Split> splits_;
  Memo<Split*> split_at_;
};

}  // namespace bcart::short_tree
