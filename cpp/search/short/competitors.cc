#include "search.h"

namespace bcart::short_tree {

std::vector<const Rule*> Search::Competitors(const Draft* tree, size_t most) {
  struct Best {
    double value = kNever;
    const Rule* rule = nullptr;
  };
  const auto offer = [&](Best& best, const Candidate& next) {
    if (next.value > best.value) best = {next.value, scanner_.RuleOf(next)};
  };
  Region* rows = drafts_.all_rows();
  const double rate = graph_->rate();
  std::vector<const Rule*> found;
  // A column may run against the present one, so the subtrees are tried on both sides.
  for (int turned = 0; turned <= (tree->n_leaves > 2); ++turned) {
    const Draft* sides[2] = {tree->sides[turned], tree->sides[!turned]};
    std::vector<Best> by_column(table_.n_columns);
    for (const Candidate& next : scanner_.Scan(rows, sides, rate, kEveryColumn, nullptr, false))
      offer(by_column[next.column], next);
    std::stable_sort(by_column.begin(), by_column.end(),
                     [](const Best& a, const Best& b) { return a.value > b.value; });
    by_column.resize(std::min(most, by_column.size()));
    for (Best& best : by_column) {
      if (!best.rule) break;
      const Column& column = table_.columns[best.rule->column];
      if (column.categorical && tree->n_leaves > 2) {
        for (const Candidate& next : scanner_.Scan(rows, sides, rate, best.rule->column, best.rule, false))
          offer(best, next);
      } else if (column.shift) {
        for (const Candidate& next : scanner_.Zoom(rows, drafts_.Join(best.rule, sides[0], sides[1]), rate, false))
          offer(best, next);
      }
      const Rule* rule = Tidied(drafts_.Stump(best.rule))->rule;
      if (std::find(found.begin(), found.end(), rule) == found.end()) found.push_back(rule);
    }
  }
  return found;
}

}  // namespace bcart::short_tree
