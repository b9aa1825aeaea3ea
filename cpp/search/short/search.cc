#include "search.h"

#include "tidying.h"

namespace bcart::short_tree {
namespace {

constexpr int kMostSweeps = 6, kLeastJobsPerTrial = 4, kMostRepairs = 4, kOtherColumns = 3;
constexpr double kHope = 3;           // how far behind, in log weight or in errors, a tree is still worth another sweep
constexpr double kAtModalSize = 0.7;  // the share of the trials
constexpr double kExtraLeaf = 0.3;    // the chance that a regrown subtree gets one
constexpr double kRankTail = 2;       // A rule is passed over for those behind it with the chance 2 ** -this.
// The odds of changing a node, of changing a fixed one, and of going into a last split, to each split below.
constexpr double kStay = 2, kStayIfFixed = 0.01, kTwig = 0.2;

// The odds of each change follow how often it improved on a tree, for the jobs that it took. A tree that has no
// leaf to spare gains most from another order of its splits. Others may yet find columns that only act together.
enum Change { kNudge, kInsert, kGoodColumn, kAnyColumn, kUsedColumn, kRotate, kLift, kLiftAndRegrow, kDrop, kChanges };
constexpr double kOdds[kChanges] = {2, 2, 3, 1, 2, 3, 3, 2, 2}, kOddsIfFull[kChanges] = {2, 2, 2, 0.4, 0.6, 4, 6, 4, 4};

}  // namespace

Search::Search(const SearchTable& table, const Sample& sample, const Callbacks& callbacks, const Settings& settings)
    : table_(table),
      sample_(sample),
      callbacks_(callbacks),
      every_size_(settings.every_size),
      negligible_(settings.negligible),
      deadline_(*settings.is_cancelled),
      random_(settings.seed),
      drafts_(table_),
      host_(table_, sample_, deadline_),
      device_(table_, drafts_, callbacks_, host_, deadline_),
      judge_(table_, sample_, callbacks_, drafts_, callbacks.card ? static_cast<Passes&>(device_) : host_, host_),
      scanner_(table_, sample_, callbacks_, drafts_, callbacks.card ? static_cast<Passes&>(device_) : host_),
      directions_(table_, sample_, drafts_),
      changes_(table_, drafts_, random_),
      editor_(table_, drafts_, judge_, scanner_, graph_, settings.scans_densely) {
  const int32_t* top = table.top;
  top_ = drafts_.Unpack(top);
  for (int column = 0; column < table.n_columns; ++column)
    if (table.columns[column].log_prior > kNever) usable_columns_.push_back(column);
  judge_.Evaluate(drafts_.all_rows(), drafts_.leaf());
  const double residual = std::max(sample.base - drafts_.all_rows()->leaf.gain, 1e-14 * sample.base);
  objective_ = {table.by_leaves, sample.error_rate, sample.shape, residual};
  Reset(0);
}

void Search::Reset(double gain) {
  graph_ = std::make_unique<Graph>(table_, drafts_, judge_, directions_, top_, objective_, objective_.Rate(gain));
}

const Scored& Search::Modal() const {
  const BySize& all = best();
  int modal = 1;
  for (int size = 2; size < all.end(); ++size) {
    if (!all[size].tree) continue;
    const double gain = all[modal].worth.gain;
    if (!all[modal].tree ||
        (by_error() ? all[size].worth.gain > gain + Rounding(gain) : all[size].value > all[modal].value))
      modal = size;
  }
  return all[modal];
}

double Search::Add(Node* node, const Draft* tree) {
  n_added_ += !graph_->Has(node, tree);
  return graph_->Add(node, tree);
}

void Search::Start(const Draft* from) {
  Add(root(), top_);  // The fixed splits may be in order only by themselves.
  const Draft* tree = editor_.Grow(root(), from ? from : top_, table_.most_leaves, by_error() ? 0 : graph_->rate());
  Add(root(), tree);
  if (!objective_.shape || !Modal().tree) return;
  Reset(Modal().worth.gain);
  Add(root(), top_), Add(root(), tree);
}

void Search::Explore(int64_t jobs) {
  const int64_t last = n_jobs() + jobs;
  for (int64_t trial = 0; trial < jobs / kLeastJobsPerTrial && n_jobs() < last && best().end() > 2; ++trial) {
    const int size = ChooseSize();
    FinishSize(size), Try(size);
  }
  Finish();
}

void Search::Adopt(const std::vector<const Draft*>& trees, size_t n_polished) {
  std::vector<std::pair<double, size_t>> behind;
  for (size_t i = 0; i < trees.size(); ++i) {
    const double value = Add(root(), trees[i]);
    const int size = trees[i]->n_leaves;
    // A long table gets few trials, so other cuts under a finished outline are its way out of a local peak.
    const bool is_new = negligible_ ? !finished_.Has(trees[i]->key) : !finished_outlines_.Has(trees[i]->outline);
    if (value > kNever && size > 1 && best()[size].tree && is_new)
      behind.emplace_back(root()->best[size].value - value + Modal().value - best()[size].value, i);
  }
  std::sort(behind.begin(), behind.end());
  for (size_t i = 0; i < std::min(n_polished, behind.size()); ++i) Polish(root(), trees[behind[i].second]);
}

void Search::Finish() {
  while (Modal().tree) {
    int size = every_size_ ? best().end() - 1 : Modal().tree->n_leaves;
    const auto is_done = [&] { return !best()[size].tree || finished_.Has(best()[size].tree->key); };
    while (every_size_ && size > 1 && is_done()) --size;
    if (is_done()) return;
    FinishSize(size);
  }
}

bool Search::Keeps(const Draft* tree, const std::vector<const Draft*>& others) {
  Add(root(), tree), Adopt(others, 0);
  if (Modal().tree == tree) Finish();
  return Modal().tree == tree;
}

void Search::FinishSize(int size) {
  for (Scored found; (found = best()[size]).tree && !finished_.Has(found.tree->key);) {
    // Tested splits are weighed at the graph's own rate, so that both rank them alike.
    const double rate = judge_.tests_splits() ? graph_->rate() : objective_.Rate(found.worth.gain);
    const Draft* tree = editor_.Sweep(root(), found.tree, rate, kWide);
    Add(root(), tree), Mend(root(), tree);
    // With every leaf split once more, the recursion can trade any split for a better one.
    tree = editor_.SplitLeaves(root(), tree, graph_->rate());
    Add(root(), tree);
    for (int leaves = size; leaves <= size + 1 && tree->rule && directions_.exist(); ++leaves)
      Mend(root(), graph_->BestUnder(root(), tree->rule, leaves).tree);
    finished_.Add(found.tree->key), finished_outlines_.Add(found.tree->outline);
    const Scored& now = best()[size];
    if (now.tree->outline == found.tree->outline &&
        now.value - found.value < negligible_ * now.worth.At(graph_->rate()))
      finished_.Add(now.tree->key);
  }
}

int Search::ChooseSize() {
  const int modal = Modal().tree->n_leaves;
  if (random_.Uniform() < kAtModalSize && modal > 2) return modal;
  std::vector<int> sizes;
  for (int size = 2; size < best().end(); ++size)
    if (best()[size].tree && (every_size_ || (size > modal && size <= modal + 3))) sizes.push_back(size);
  if (sizes.empty()) return best().end() - 1;
  const int size = random_.OneOf(sizes);
  return every_size_ ? std::max(size, random_.OneOf(sizes)) : size;  // Small trees are soon right.
}

// Walks down the graph, mostly by the best rules, but at times by those that lag.
std::pair<Node*, const Draft*> Search::ChooseSubtree(int size) {
  for (Node* node = root();;) {
    const std::vector<Scored> contenders = graph_->Contenders(node, size);
    if (contenders.empty()) return {node, drafts_.leaf()};
    const size_t rank = size_t(std::pow(random_.Uniform(), -1 / kRankTail)) - 1;
    const Draft* tree = contenders[rank % contenders.size()].tree;
    if (rank && polished_.Add(Hash(node->key, tree->key))) Polish(node, tree);
    const auto odds_of = [](const Draft* side) { return side->n_leaves == 2 ? kTwig : side->n_leaves - 1; };
    const double odds[] = {odds_of(tree->sides[0]), odds_of(tree->sides[1]),
                           node->fixed ? kStayIfFixed : kStay / (1 + !!rank)};
    const int side = random_.ByOdds(odds, 3);
    if (side == 2) return {node, tree};
    size = tree->sides[side]->n_leaves, node = graph_->Side(node, tree->rule, side);
  }
}

void Search::Try(int n_leaves) {
  const auto [node, old] = ChooseSubtree(n_leaves);
  if (!old->rule) return;
  const bool has_extra = random_.Uniform() < kExtraLeaf || old->n_leaves == 2;
  const int size = std::min(old->n_leaves + has_extra, graph_->RoomAt(node));
  // The error alone is a poor guide to splits that will have others below them.
  const double guide = by_error() && random_.Below(2) ? 0 : graph_->rate();
  const Draft* tree = node->fixed ? old : ChangeRoot(node, old, guide);
  if (tree->n_leaves > 2) {
    Add(node, tree);
    Add(node, tree = graph_->WithoutIdleSplits(node, tree));
    if (tree->rule) tree = graph_->BestUnder(node, tree->rule, size).tree;
  }
  if (tree->rule) Polish(node, editor_.Grow(node, tree, size, guide));
}

const Draft* Search::ChangeRoot(Node* node, const Draft* old, double guide) {
  std::vector<const Rule*> rules;
  CollectRules(old, rules);
  const Draft* leaf = drafts_.leaf();
  const bool is_full = !by_error() && Modal().tree->n_leaves == table_.most_leaves;
  switch (random_.ByOdds(is_full ? kOddsIfFull : kOdds, rules.size() > 1 ? kChanges : kRotate)) {
    case kRotate:
      return changes_.Rotated(old);
    case kLift:
      return drafts_.Join(rules[1 + random_.Below(rules.size() - 1)], old, old);
    case kLiftAndRegrow:
      return drafts_.Stump(rules[1 + random_.Below(rules.size() - 1)]);
    case kDrop:
      return old->sides[2 * (old->sides[1]->n_leaves - old->sides[0]->n_leaves) + random_.Below(2) > 0];
    case kNudge: {  // The subtrees follow the cut before it may move back.
      const Rule* moved = changes_.Nearby(old->rule, 2 * random_.Below(2) - 1);
      return editor_.SweepSides(node, drafts_.WithRule(moved, old), guide, kFine);
    }
    case kInsert: {
      const bool on_left = random_.Below(2);
      const Draft *left = on_left ? old : leaf, *right = on_left ? leaf : old;
      const Rule* rule = editor_.Above(node, left, right, guide).rule;
      return rule ? drafts_.Join(rule, left, right) : leaf;
    }
    case kGoodColumn: {
      const auto ranked = editor_.Stump(node, guide).columns;
      const int n_ranked = std::find(ranked.begin(), ranked.end(), -1) - ranked.begin();
      const Rule* rule =
          editor_.Stump(node, guide, n_ranked ? ranked[random_.Below(n_ranked)] : old->rule->column).rule;
      return rule ? drafts_.Stump(rule) : leaf;
    }
    case kUsedColumn:
      return drafts_.Stump(changes_.AnyRule(random_.OneOf(rules)->column));
    default:
      return drafts_.Stump(changes_.AnyRule(random_.OneOf(usable_columns_)));
  }
}

// Refits every rule in turn, for as long as the tree may yet become its size's best.
void Search::Polish(Node* node, const Draft* tree) {
  const int size = tree->n_leaves;
  const double hope = kHope * (by_error() ? graph_->rate() : 1);
  double value = Add(node, tree);
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    tree = editor_.Sweep(node, tree, graph_->rate(), sweep ? kFine : kCoarse);
    if (!tree->rule) return;
    Add(node, tree);
    const Scored found = graph_->BestUnder(node, tree->rule, size);
    const double behind = node->best[size].value - found.value, progress = found.value - value;
    value = found.value, tree = found.tree;
    if (value == kNever || (sweep && progress <= Rounding(value)) || behind > progress + hope) break;
  }
  Mend(node, tree);
}

// While a tree would be its size's best but for a direction, tries to put it in order.
void Search::Mend(Node* node, const Draft* tree) {
  for (int repair = 0; repair < kMostRepairs && directions_.exist(); ++repair) {
    if (Add(node, tree) <= node->best[tree->n_leaves].value || tree->n_leaves > graph_->RoomAt(node)) return;
    const std::vector<LeafPair>& pairs = directions_.Broken(node->region, tree);
    if (pairs.empty()) return;
    double best = kNever;
    for (const Draft* other : Repairs(node, tree, random_.OneOf(pairs))) {
      const double value = Add(node, other);
      const size_t n_broken = value > best ? directions_.Broken(node->region, other).size() : 0;
      if (n_broken && n_broken < pairs.size()) best = value, tree = other;
    }
    if (best == kNever) return;
  }
}

void Search::Place(Node* node, const Draft* tree, int first, std::vector<Placed>& splits) {
  if (!tree->rule) return;
  if (!node->fixed) splits.push_back({node, tree, first});
  Place(graph_->Side(node, tree->rule, 0), tree->sides[0], first, splits);
  Place(graph_->Side(node, tree->rule, 1), tree->sides[1], first + tree->sides[0]->n_leaves, splits);
}

// Trees that may put two leaves in order: one goes, a cut moves between them, or a last split changes its column.
std::vector<const Draft*> Search::Repairs(Node* node, const Draft* tree, LeafPair pair) {
  std::vector<Placed> splits;
  std::vector<const Draft*> found;
  Place(node, tree, 0, splits);
  for (const auto& [leaf, other] : {pair, LeafPair{pair.right, pair.left}})
    for (const Placed& split : splits) {
      if (!split.Holds(leaf)) continue;
      const Draft* own = split.tree;
      const auto offer = [&](const Draft* subtree) {
        found.push_back(drafts_.Grafted(tree, split.first, own->n_leaves, subtree));
      };
      const auto offer_rule = [&](const Rule* rule) {
        if (rule) offer(drafts_.WithRule(rule, own));
      };
      const int side = leaf >= split.first + own->sides[0]->n_leaves;
      if (!own->sides[side]->rule) offer(own->sides[!side]);
      for (const Placed& theirs : splits)
        if (theirs.Holds(other) && theirs.tree->rule->column == own->rule->column) offer_rule(theirs.tree->rule);
      const Column& column = table_.columns[own->rule->column];
      offer_rule(changes_.Nearby(own->rule, -1));
      if (!column.categorical) offer_rule(changes_.Nearby(own->rule, 1));
      if (!column.categorical && column.has_missing)
        offer_rule(drafts_.Cut(own->rule->column, own->rule->cut, !own->rule->missing_left));
      if (own->n_leaves > 2) continue;
      const auto ranked = editor_.Stump(split.node, graph_->rate()).columns;
      for (int i = 0; i <= kOtherColumns && ranked[i] >= 0; ++i)
        offer_rule(editor_.Stump(split.node, graph_->rate(), ranked[i]).rule);
    }
  return found;
}

std::vector<Scored> Search::RunnersUp(size_t most) {
  const Draft* modal = Modal().tree;
  std::vector<Placed> splits;
  if (modal) Place(root(), modal, 0, splits);
  std::vector<std::pair<double, const Draft*>> others;
  for (const auto& [node, own, first] : splits)
    for (const Scored& other : graph_->Contenders(node, own->n_leaves))
      others.emplace_back(node->best[own->n_leaves].value - other.value,
                          drafts_.Grafted(modal, first, own->n_leaves, other.tree));
  std::stable_sort(others.begin(), others.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  std::vector<Scored> found;
  Marks outlines;
  for (const auto& [behind, tree] : others)
    if (found.size() < most && outlines.Add(tree->outline)) found.push_back({Modal().value - behind, {}, tree});
  return found;
}

// Unless moving its rules would bring together leaves that are out of order.
const Draft* Search::Tidied(const Draft* tree) {
  const bool may_reorder = table_.depth_is_free && table_.max_depth >= tree->n_leaves - 1;
  const auto tidied = [&](bool moves_rules) {
    const Tidying tidying{table_, drafts_, judge_, host_, directions_.exist(), moves_rules, may_reorder};
    return tidying.Of(drafts_.all_rows(), tree, top_);
  };
  const Draft* found = tidied(true);
  if (!directions_.exist()) return found;
  judge_.Evaluate(drafts_.all_rows(), found);
  return directions_.AreKept(drafts_.all_rows(), found) ? found : tidied(false);
}

}  // namespace bcart::short_tree
