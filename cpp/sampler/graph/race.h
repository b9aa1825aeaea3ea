// A search for the heaviest families of large trees, from nothing.
//
// Given a split, its two sides are separate problems, so effort on them adds up where a chain's would multiply. At
// each node, rival splits race. Each heat doubles the splits that are tried there, and takes each rival's sides one
// heat further, or fewer the more it lags. That is successive halving, at every node of the tree.
#pragma once

#include <atomic>

#include "lookalikes.h"
#include "subtrees.h"

namespace bcart {

using Flag = std::atomic<int32_t>;

template <bool kIsNormal>
class Race {
 public:
  Race(const Sweep& sweep, const RowSets& row_sets, const PackedRows& table, const Tangent& tangent, Counter& randoms)
      : sweep_(sweep), table_(table), nodes_(sweep, row_sets, table, tangent), lookalikes_(table.n_rows, randoms),
        randoms_(randoms), root_(nodes_.Root()) {}

  // Until it has done so much work, or its memory is full.
  void Run(int64_t work, const Flag& is_cancelled) {
    most_work_ = work, is_cancelled_ = &is_cancelled;
    nodes_.Borrow(root_, {});
    for (int heat = 1; heat <= kMostHeats && !IsSpent(); ++heat) Advance(root_, heat);
  }

  // Grows a leaf into a tree of rivals, each drawn by its value at a temperature. Returns whether it had room.
  bool Draw(const Draft& tree, double temperature) { return Draw(tree, root_.node, 1, temperature); }

 private:
  using Place = typename Subtrees<kIsNormal>::Place;

  static constexpr int kMostHeats = 16, kMostNodes = 1 << 22;
  static constexpr int kFirstTries = 8, kFullSize = 6;  // A subtree of fewer leaves gets fewer tries.
  static constexpr int kFewLeaves = 3;                  // So few are found anew sooner than borrowed.
  static constexpr double kAlike = 0.1;  // Rules on a column are one rival if they differ in so much of a side.
  static constexpr double kLeastNovelty = 0.03, kLeastLikeness = 0.6;
  static constexpr double kHeatsLost = 8;  // by what a node inherits, for each unit of unlikeness
  static constexpr double kLagOfAHeat = 0.6;  // in log weight, times the root of the leaves
  static constexpr double kMuchBetter = 2, kFarBehind = 4;

  struct Rival {
    Top top;
    int heat;  // that its sides have run
  };
  struct Rivals {
    double refreshed;  // the node's value when they last borrowed from its best
    std::vector<Rival> all;
    int heat = 0, n_tried = 0;
  };

  bool IsSpent() const { return nodes_.work() >= most_work_ || nodes_.size() >= kMostNodes || *is_cancelled_; }
  int Below(int size) { return UniformIndex(randoms_.Word(), size); }
  static size_t CountLeading(const Rivals& rivals, int heat) {
    return std::min<size_t>(rivals.all.size(), std::exp2(1 + heat / 2.));
  }

  void Advance(const Place& place, int heat) {
    auto& node = nodes_[place.node];
    if (!nodes_.MaySplit(place) || (node.n_leaves == 1 && nodes_.StumpGain(place) < -nodes_.kHopeless)) return;
    if (node.rivals < 0) node.rivals = rivals_.size(), rivals_.push_back({node.value}), lookalikes_.Add(place.rows);
    Rivals& rivals = rivals_[node.rivals];
    if (rivals.heat >= heat) return;
    for (Inherit(place, heat); rivals.heat < heat && !IsSpent(); ++rivals.heat) {
      const int leaves = node.n_leaves;
      const int doubled = (kFirstTries << rivals.heat) * std::min(leaves, kFullSize) / kFullSize;
      const int wanted = std::min(kFirstTries * leaves * leaves, doubled);
      Enter(place, node.best, 0);
      for (; rivals.n_tried < wanted && !IsSpent(); ++rivals.n_tried) Enter(place, NewRival(place), 0);
      while (Rival* rival = IsSpent() ? nullptr : Due(place, rivals.heat + 1))
        Promote(place, {rival->top, ++rival->heat});
      Refresh(place);
    }
    lookalikes_.Rank(node.rivals, rivals.heat);
  }

  void Promote(const Place& place, const Rival rival) {
    const auto& node = nodes_[place.node];
    for (const int side : {0, 1}) {
      const Place below = nodes_.Side(place, rival.top.rule, side);
      if (node.n_leaves > kFewLeaves && node.best.sides[0] != rival.top.sides[0]) nodes_.Borrow(below, node.best);
      Advance(below, rival.heat);
    }
    Enter(place, nodes_.Polish(place, rival.top.rule, nodes_.Below(rival.top)), rival.heat);
    Enter(place, node.best, 0);
  }

  // Most nodes differ in a few rows from one that has raced. They take its leaders, and skip most of its heats.
  void Inherit(const Place& place, int heat) {
    const auto& node = nodes_[place.node];
    Rivals& rivals = rivals_[node.rivals];
    const Rivals* donor = nullptr;
    double lost = 0;
    lookalikes_.EachLike(node.rivals, place.rows, [&](int32_t number, double likeness) {
      const Rivals& other = rivals_[number];
      const double own = kHeatsLost * (1 - likeness);
      if (likeness > kLeastLikeness && other.heat > rivals.heat && (!donor || other.heat - own > donor->heat - lost))
        donor = &other, lost = own;
    });
    if (!donor) return;
    const auto kept = [&](int donors) { return std::min<int>(heat, donors - lost + 0.5); };
    Enter(place, node.best, 0);
    for (size_t at = 0; at < CountLeading(*donor, std::min(heat, donor->heat)); ++at) {
      const Rival gift = donor->all[at];
      Enter(place, nodes_.Polish(place, gift.top.rule, nodes_.Below(gift.top)), kept(gift.heat));
    }
    if (const int reached = kept(donor->heat); reached > rivals.heat)
      rivals.heat = reached - 1, rivals.n_tried = std::max(rivals.n_tried, donor->n_tried >> (donor->heat - reached));
  }

  // A much better subtree may suit the other rivals too.
  void Refresh(const Place& place) {
    const auto& node = nodes_[place.node];
    Rivals& rivals = rivals_[node.rivals];
    while (node.n_leaves > kFewLeaves && node.value > rivals.refreshed + kMuchBetter) {
      rivals.refreshed = node.value, Ranked(place);
      for (size_t at = 1; at < CountLeading(rivals, rivals.heat); ++at)
        Enter(place, nodes_.Polish(place, rivals.all[at].top.rule, {node.best, node.best}), 0);
    }
  }

  // The rivals of a node, the best first. The node is credited with them.
  std::vector<Rival>& Ranked(const Place& place) {
    const auto& node = nodes_[place.node];
    std::vector<Rival>& all = rivals_[node.rivals].all;
    // They are nearly in order already.
    for (size_t next = 1; next < all.size(); ++next)
      for (size_t at = next; at && nodes_.ValueOf(all[at].top) > nodes_.ValueOf(all[at - 1].top); --at)
        std::swap(all[at], all[at - 1]);
    if (!all.empty()) nodes_.Offer(place.node, all[0].top);
    double total = node.best.IsLeaf();
    for (size_t at = 0; at < all.size() && nodes_.ValueOf(all[at].top) > node.OfBest() - kFarBehind; ++at)
      total += std::exp(nodes_.ValueOf(all[at].top) - node.OfBest());
    if (total > 1) nodes_.Credit(place.node, std::log(total));
    return all;
  }

  // Of the rivals that have earned another heat, one that has run fewest. A rival forgoes heats for its lag, or else
  // for its rank. Many only reorder the splits of a better one, so ranks count the rows in new leaves.
  Rival* Due(const Place& place, int heat) {
    const auto& node = nodes_[place.node];
    Rival* due = nullptr;
    double rank = 0;
    ++mark_, marks_.resize(nodes_.size());
    for (Rival& rival : Ranked(place)) {
      const double lag = (node.OfBest() - nodes_.ValueOf(rival.top)) / kLagOfAHeat / std::sqrt(node.n_leaves);
      if (lag > heat - 0.5 || rank > 1u << (2 * heat - 1)) break;
      const double novelty = std::max(kLeastNovelty, 1. * UnmarkedRows(rival.top) / node.n_rows);
      const double spare = heat - rival.heat - 0.5;
      rank += novelty;
      if (lag <= spare && (!due || rival.heat < due->heat) && std::log2(std::sqrt(rank) / novelty) <= spare)
        due = &rival;
    }
    return due;
  }

  // Marks the nodes under a top, and counts the rows of its leaves that had no mark.
  int UnmarkedRows(const Top& top) {
    int count = 0;
    for (const int32_t side : top.sides)
      if (std::exchange(marks_[side], mark_) != mark_)
        count += nodes_[side].best.IsLeaf() ? nodes_[side].n_rows : UnmarkedRows(nodes_[side].best);
    return count;
  }

  // It takes the place of any rivals that it is like, and has the best of their tops and their heats.
  void Enter(const Place& place, const Top& top, int heat) {
    if (top.IsLeaf()) return;
    std::vector<Rival>& all = rivals_[nodes_[place.node].rivals].all;
    const auto is_alike = [&](const Rival& rival) { return AreAlike(place, rival.top, top); };
    const auto first = std::find_if(all.begin(), all.end(), is_alike);
    if (first == all.end()) return all.push_back({top, heat});
    const auto absorbs = [&](const Rival& rival) {
      if (!is_alike(rival)) return false;
      if (nodes_.ValueOf(rival.top) > nodes_.ValueOf(first->top) + kRounding) first->top = rival.top;
      return first->heat = std::max(first->heat, rival.heat), true;
    };
    absorbs({top, heat}), all.erase(std::remove_if(first + 1, all.end(), absorbs), all.end());
  }

  bool AreAlike(const Place& place, const Top& one, const Top& other) {
    const int column = nodes_.RuleOf(one).Column();
    if (column != nodes_.RuleOf(other).Column()) return false;
    const int n_left = nodes_[one.sides[0]].n_rows, n_right = nodes_[one.sides[1]].n_rows;
    int differing = std::abs(n_left - nodes_[other.sides[0]].n_rows);
    if (sweep_.space.categorical[column] || sweep_.space.has_missing[column]) {
      const int shared = place.rows.Side(nodes_.LeftOf(one.rule), 0).CountCommon(nodes_.LeftOf(other.rule));
      differing = n_left + nodes_[other.sides[0]].n_rows - 2 * shared;
      differing = std::min(differing, n_left + n_right - differing);
    }
    return differing <= std::max(2., kAlike * std::min(n_left, n_right));
  }

  // Mostly, a new rule goes above two copies of a good subtree, which shed the splits that they do not need.
  Top NewRival(const Place& place) {
    const std::vector<Rival>& all = Ranked(place);
    Top from = nodes_[place.node].best;
    if (!all.empty() && (from.IsLeaf() || Below(2)))
      from = all[int(std::pow(all.size() + 1, randoms_.Uniform() * randoms_.Uniform())) - 1].top;
    const int leaves = nodes_.LeavesOf(from), any_column = sweep_.space.column_of_share[Below(*sweep_.space.n_shares)];
    const double chance = randoms_.Uniform();
    std::array<Top, 2> below{};
    if (leaves > 2 && Below(5)) below = {from, from};
    int32_t rule;
    if (leaves > 2 && chance < 0.3) rule = Under(from).rule;
    else if (leaves > 2 && chance < 0.4)
      rule = nodes_.BestRule(place, AnyRule(place, any_column), from), below = nodes_.Below(from);
    else if (chance < 0.55) rule = nodes_.BestRule(place, AnyRule(place, any_column), {});
    else if (leaves > 1 && chance < 0.85)
      rule = nodes_.Number(AnyRule(place, nodes_.RuleOf(Below(4) ? Under(from) : from).Column()));
    else rule = nodes_.Number(AnyRule(place, any_column));
    return rule == Top::kLeaf ? Top{} : nodes_.Polish(place, rule, below);
  }

  // A split below a top, more often a near one.
  Top Under(Top top) {
    while (nodes_.LeavesOf(top) > 2) {
      const int n_left = nodes_[top.sides[0]].n_leaves - 1;
      top = nodes_[top.sides[Below(nodes_.LeavesOf(top) - 2) >= n_left]].best;
      if (randoms_.Uniform() < 0.55) break;
    }
    return top;
  }

  // A cut is at a random row.
  HeldRule AnyRule(const Place& place, int column) {
    const uint32_t test = column << kColumnShift, last = sweep_.space.n_bins[column] - 1;
    if (sweep_.space.categorical[column]) return {test, Mix(randoms_.Word()) & ~uint64_t{0} >> (62 - last)};
    const int row = place.rows.Nth(Below(nodes_[place.node].n_rows));
    const uint32_t code = table_.codes[column * table_.stride + row];
    return {test | (code == kMissing ? last : code | (sweep_.space.has_missing[column] && Below(2)) * Choice::kSide)};
  }

  bool Draw(const Draft& tree, int32_t number, uint32_t position, double temperature) {
    const auto& node = nodes_[number];
    Top top = node.best;
    if (node.rivals >= 0) {
      const auto noise = [&] { return -temperature * std::log(-std::log(randoms_.Uniform())); };
      double most = top.IsLeaf() ? node.OfBest() + noise() : -INFINITY;
      for (const Rival& rival : rivals_[node.rivals].all)
        if (const double value = nodes_.ValueOf(rival.top); value > most - 8 * temperature)
          if (const double drawn = value + noise(); drawn > most) most = drawn, top = rival.top;
    }
    if (top.IsLeaf()) return true;
    const HeldRule& rule = nodes_.RuleOf(top);
    const int column = rule.Column(), flipped = sweep_.space.categorical[column] && !(rule.levels & 1);
    if (position >> Redrawing::kMostDepth || !Draw(tree, top.sides[flipped], 2 * position, temperature) ||
        *tree.leaf_count == tree.padding)
      return false;
    tree.Open(tree.Splits(), position);
    const Slot slot = tree.RuleAt(tree.Splits() - 1);
    slot.Clear(rule.test);
    for (int word = 0; word < slot.words; ++word)
      slot.subset[word] = (flipped ? ~rule.levels : rule.levels) >> 32 * word &
                          sweep_.space.level_masks[column * slot.words + word];
    if (sweep_.space.categorical[column]) sweep_.space.SetTestOfSubset(slot, column);
    return Draw(tree, top.sides[!flipped], 2 * position + 1, temperature);
  }

  const Sweep& sweep_;
  const PackedRows& table_;
  Subtrees<kIsNormal> nodes_;
  Lookalikes lookalikes_;  // in the order of `rivals_`
  Counter& randoms_;
  const Place root_;
  Pages<Rivals> rivals_;
  std::vector<uint32_t> marks_;
  uint32_t mark_ = 0;
  int64_t most_work_ = 0;
  const Flag* is_cancelled_ = nullptr;
};

}  // namespace bcart
