// A search for the heaviest families of large trees, from nothing.
//
// Given a split, its two sides are separate problems, so effort on them adds up where a chain's would multiply. At
// each node, rival splits race. Each heat doubles the splits that are tried, and takes each rival one heat further,
// or fewer the more it lags. That is successive halving, at every node of the tree.
#pragma once

#include "subtrees.h"

namespace bcart {

template <bool kIsNormal>
class Race {
 public:
  Race(const Sweep& sweep, const RowSets& row_sets, const PackedRows& table, const Tangent& tangent, Counter& randoms)
      : sweep_(sweep), table_(table), nodes_(sweep, row_sets, table, tangent), randoms_(randoms), root_(nodes_.Root()) {
    ranks_.resize(table.n_rows);
    for (auto& own : ranks_) for (auto& rank : own) rank = randoms.Word();
    nodes_.Borrow(root_, {});
  }

  // Until it has done so much work in all, or its memory is full.
  void Run(int64_t work) {
    most_work_ = work;
    for (int heat = 1; heat <= kMostHeats && !IsSpent(); ++heat) Advance(root_, heat), heat_ = heat;
  }
  void Adopt(const Draft& tree) { Adopt(root_, tree, {{0, tree.Splits()}, 1}); }
  int64_t work() const { return nodes_.work(); }
  double Value() { return nodes_[root_.node].value; }
  int heat_ = 0;
  void Print(int id, int dep) { auto& h = nodes_[id].best; if (h.IsLeaf() || !dep) { printf("%d", nodes_[id].n_leaves); return; }
    printf("(x%d:%d ", nodes_.RuleOf(h).Column(), nodes_.RuleOf(h).test & 0xFFFF); Print(h.sides[0], dep - 1); printf(" "); Print(h.sides[1], dep - 1); printf(")"); }
  size_t size() const { return nodes_.size(); }

  // Grows a leaf into a tree of rivals, each drawn by its value at a temperature. Returns whether it had room.
  bool Draw(const Draft& tree, double temperature) { return Draw(tree, root_.node, 1, temperature); }

 private:
  using Place = typename Subtrees<kIsNormal>::Place;

  static constexpr int kMostHeats = 16, kMostNodes = 1 << 22;
  static constexpr double kAlike = 0.1;  // Rules on a column are one rival if they differ in so much of a side.

  struct Rival {
    Top top;
    int heat;
  };
  struct Rivals {
    std::vector<Rival> all;
    int heat = 0, n_tried = 0;
    int32_t node;
    double refreshed;
    std::vector<uint64_t> rows;
    std::array<uint32_t, 8> bands;
  };

  bool IsSpent() const { return nodes_.work() >= most_work_ || nodes_.size() >= kMostNodes; }
  int Below(int size) { return UniformIndex(randoms_.Word(), size); }

  void Advance(const Place& place, int heat) {
    auto& node = nodes_[place.node];
    if (!nodes_.MaySplit(place) || (node.n_leaves == 1 && nodes_.StumpGain(place) < -nodes_.kHopeless)) return;
    if (node.rivals < 0) node.rivals = rivals_.size(), Open(place);
    Rivals& rivals = rivals_[node.rivals];
    if (rivals.heat >= heat) return;
    Inherit(place, heat);
    for (; rivals.heat < heat; ++rivals.heat) {
      const int leaves = node.n_leaves;
      static const double kCap = Knob("CAP", 8), kOps = Knob("OPS", 8), kFull = Knob("FULL", 6), kGrow = Knob("GROW", 2);
      const int wanted = std::min(kCap * leaves * leaves, kOps * std::pow(kGrow, rivals.heat) * std::min<double>(leaves, kFull) / kFull);
      Enter(place, node.best, 0);
      for (; rivals.n_tried < wanted && !IsSpent(); ++rivals.n_tried) Enter(place, NewRival(place), 0);
      while (Rival* rival = IsSpent() ? nullptr : Due(place, rivals.heat + 1)) {
        const auto [top, own] = *rival = {rival->top, rival->heat + 1};
        for (const int side : {0, 1}) {
          const Place below = nodes_.Side(place, top.rule, side);
          static const int kB = Knob("BORROW", 3);
          if (node.n_leaves > kB && node.best.sides[0] != top.sides[0]) nodes_.Borrow(below, node.best);
          Advance(below, own);
        }
        Enter(place, nodes_.Polish(place, top.rule, nodes_.Below(top)), own), Enter(place, node.best, 0);
      }
      Refresh(place);
      if (IsSpent()) return;
    }
    for (const uint32_t band : rivals.bands)
      if (int32_t& held = alike_[band]; held < 0 || rivals_[held].heat <= rivals.heat) held = node.rivals;
  }

  // A much better subtree may suit the other rivals too.
  void Refresh(const Place& place) {
    static const double kRise = Knob("RISE", 2), kMany = Knob("MANY", 2);
    const auto& node = nodes_[place.node];
    Rivals& rivals = rivals_[node.rivals];
    while (node.n_leaves > 3 && node.value > rivals.refreshed + kRise) {
      rivals.refreshed = node.value;
      const size_t count = std::min<size_t>(Ranked(place).size(), kMany * std::exp2(0.5 * rivals.heat));
      for (size_t at = 1; at < count; ++at) Enter(place, nodes_.Polish(place, rivals.all[at].top.rule, {node.best, node.best}), 0);
    }
  }

  void Adopt(const Place& place, const Draft& tree, const Subtree& subtree) {
    if (subtree.first == subtree.last) return nodes_.Borrow(place, {});
    const Split split = tree.TopOf(subtree);
    const Slot slot = tree.RuleAt(split.slot);
    HeldRule held{*slot.test};
    for (int word = 0; word < slot.words; ++word) held.levels |= uint64_t{slot.subset[word]} << 32 * word;
    if (held.levels) held.test &= ~Choice::kSide;
    const int32_t rule = nodes_.Number(held);
    for (const int side : {0, 1}) Adopt(nodes_.Side(place, rule, side), tree, split.Side(side));
    const Top top = nodes_.Polish(place, rule, {});
    if (nodes_[place.node].rivals >= 0) Enter(place, top, 0);
  }

  void Open(const Place& place) {
    static const int kRows = Knob("BAND", 4);
    Rivals rivals{{}, 0, 0, place.node, nodes_[place.node].value, {place.rows.words, place.rows.words + place.rows.n_words}};
    std::array<int16_t, 32> least;
    least.fill(INT16_MAX);
    place.rows.Each([&](int row) { for (int at = 0; at < 32; ++at) least[at] = std::min(least[at], ranks_[row][at]); });
    for (int band = 0; band < 8; ++band) {
      uint64_t key = band;
      for (int at = 0; at < kRows; ++at) key = Fold(key, least[(4 * band + at) % 32]);
      rivals.bands[band] = key % alike_.size();
    }
    rivals_.push_back(std::move(rivals));
  }

  void Inherit(const Place& place, int heat) {
    static const double kLoss = Knob("LOSS", 8), kGifts = Knob("GIFTS", 2), kLeast = Knob("J", 0.6), kTried = Knob("TRIED", 1), kBase = Knob("BASE", 0);
    auto& node = nodes_[place.node];
    Rivals& rivals = rivals_[node.rivals];
    const Rivals* donor = nullptr;
    double most = -100, loss = 0;
    for (const uint32_t band : rivals.bands) {
      if (alike_[band] < 0 || alike_[band] == node.rivals) continue;
      const Rivals& other = rivals_[alike_[band]];
      const double shared = place.rows.CountCommon(other.rows.data());
      const double likeness = shared / (node.n_rows + nodes_[other.node].n_rows - shared), own = kBase + kLoss * (1 - likeness);
      if (likeness > kLeast && other.heat > rivals.heat && other.heat - own > most) most = other.heat - own, loss = own, donor = &other;
    }
    if (!donor) return;
    const int reached = std::min<int>(heat, most + 0.5);
    const size_t n_gifts = std::min<size_t>(donor->all.size(), kGifts * std::exp2(0.5 * std::min(heat, donor->heat)));
    Enter(place, node.best, 0);
    for (size_t at = 0; at < n_gifts; ++at) {
      const Rival gift = donor->all[at];
      Enter(place, nodes_.Polish(place, gift.top.rule, nodes_.Below(gift.top)), std::min<int>(heat, gift.heat - loss + 0.5));
    }
    if (reached > rivals.heat) rivals.n_tried = std::max<int>(rivals.n_tried, kTried * donor->n_tried * std::exp2(reached - donor->heat)), rivals.heat = reached - 1;
  }

  // The rivals of a node, the best first.
  std::vector<Rival>& Ranked(const Place& place) {
    std::vector<Rival>& all = rivals_[nodes_[place.node].rivals].all;
    // They are nearly in order already.
    for (size_t next = 1; next < all.size(); ++next)
      for (size_t at = next; at && nodes_.ValueOf(all[at].top) > nodes_.ValueOf(all[at - 1].top); --at)
        std::swap(all[at], all[at - 1]);
    if (all.empty()) return all;
    nodes_.Offer(place.node, all[0].top);
    const auto& node = nodes_[place.node];
    double total = node.best.IsLeaf();
    for (const Rival& rival : all) {
      const double lag = node.value - node.best.others - nodes_.ValueOf(rival.top);
      if (lag > 4) break;
      total += std::exp(-lag);
    }
    if (total > 1) nodes_.Credit(place.node, std::log(total));
    return all;
  }

  // Of those that have earned another heat, one that has had fewest. A split that only takes off a few rows
  // leaves a problem as hard as the node's own, so fewer of those go on.
  Rival* Due(const Place& place, int heat) {
    static const double kTau = Knob("TAU", 1), kRank = Knob("RK", 0.5), kBal = Knob("BAL", 0), kSame = Knob("SAME", 1), kFloor = Knob("FLOOR", 0.03);
    const auto& node = nodes_[place.node];
    Rival* due = nullptr;
    double rank = 0;
    ++mark_, marks_.resize(nodes_.size());
    for (Rival& rival : Ranked(place)) {
      const double lag = (node.value - node.best.others - nodes_.ValueOf(rival.top)) / std::sqrt(node.n_leaves) / kTau;
      if (lag > heat - 0.5 || (rank > 1 && kRank * std::log2(rank) > heat - 0.5)) break;
      const double novelty = std::max(kFloor, 1. * UnmarkedRows(rival.top) / node.n_rows);
      rank += novelty;
      if (lag > heat - rival.heat - 0.5 || (due && due->heat <= rival.heat)) continue;
      const double share = 1. * std::max(nodes_[rival.top.sides[0]].n_rows, nodes_[rival.top.sides[1]].n_rows) / node.n_rows;
      if ((kRank + kBal * share * share * share * share) * std::log2(rank) - kSame * std::log2(novelty) <= heat - rival.heat - 0.5) due = &rival;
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

  void Enter(const Place& place, const Top& top, int heat) {
    if (top.IsLeaf()) return;
    std::vector<Rival>& all = rivals_[nodes_[place.node].rivals].all;
    for (Rival& rival : all) {
      if (!AreAlike(place, rival.top, top)) continue;
      if (nodes_.ValueOf(top) > nodes_.ValueOf(rival.top) + kRounding) rival.top = top;
      rival.heat = std::max(rival.heat, heat);
      return;
    }
    all.push_back({top, heat});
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
    static const double kPush = Knob("PUSH", 0.8);
    if (leaves > 2 && randoms_.Uniform() < kPush) below = {from, from};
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
      double most = top.IsLeaf() ? node.value - top.others + noise() : -INFINITY;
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
  Counter& randoms_;
  const Place root_;
  Pages<Rivals> rivals_;
  std::vector<std::array<int16_t, 32>> ranks_;
  std::vector<int32_t> alike_ = std::vector<int32_t>(1 << 18, -1);
  std::vector<uint32_t> marks_;
  uint32_t mark_ = 0;
  int64_t most_work_ = 0;
};

}  // namespace bcart
