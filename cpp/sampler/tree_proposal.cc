// `grow_or_follow` of _sampler/tree_proposal/growing.py, for a CPU.
//
// Each node takes four dependent reads of large hash tables. So several trees advance together, and
// each asks for what it needs next before the others take their turns.
#include <algorithm>
#include <cmath>
#include <vector>

#include "../native/custom_call.h"
#include "../native/instruction_sets.h"
#include "sweep/rules.h"

namespace bcart {
namespace {

// As in _sampler/tree_proposal/row_sample.py and tables.py.
constexpr int kLevels = 4, kMostDepth = 30, kMostRowWords = 64, kMostSubsetWords = 34;
constexpr uint32_t kSeen[kLevels - 1] = {0xFFFFFFFF, 0x11111111, 0x00010001}, kLeaf = 0xFFFF0000;
constexpr int kTogether = 16;

struct HashTable {
  const uint32_t* rows;
  uint32_t last_slot;

  const uint32_t* RowOf(uint64_t key) const { return rows + 4 * (key >> 32 & last_slot); }
  const uint32_t* Find(uint64_t key) const {
    static constexpr uint32_t kAbsent[3] = {};
    return *RowOf(key) == uint32_t(key) ? RowOf(key) + 1 : kAbsent;
  }
};

struct TreeProposal {
  int row_words;
  const uint32_t *everyone, *by_bin;
  const int32_t* first_bins;
  HashTable contexts;
  uint32_t* entries;
  HashTable families;
  const float* chances;
  int most_leaves;

  // One of several proposals that follow each other in the same arrays.
  static TreeProposal From(const Array* arrays, int64_t index) {
    const int64_t count = arrays[8].size;
    const auto words = [&](int array) {
      return static_cast<uint32_t*>(arrays[array]) + arrays[array].size / count * index;
    };
    const auto table = [&](int array) { return HashTable{words(array), uint32_t(arrays[array].size / count / 4 - 1)}; };
    return {int(arrays[0].last_axis), words(0), words(1), reinterpret_cast<int32_t*>(words(2)), table(4), words(5),
            table(6), reinterpret_cast<float*>(words(7)), int(static_cast<int64_t*>(arrays[8])[index])};
  }
};

class Walk {
 public:
  void Start(const TreeProposal& proposal, const Draft& tree, bool grows, uint64_t stream, double* log_chance) {
    proposal_ = &proposal, tree_ = tree, grows_ = grows, stream_ = stream, log_chance_ = log_chance;
    node_ = 1, leaves_passed_ = 0, product_ = 1, *log_chance = 0;
    std::copy_n(proposal.everyone, proposal.row_words, rows_);
    if (*tree.leaf_count > proposal.most_leaves) Stop(0);
  }

  bool IsOver() const { return !node_; }

  void HashRows() {
    uint32_t contexts[kLevels] = {}, count = 0;
    for (int word = 0; word < proposal_->row_words; ++word)
      for (int level = 0; level < kLevels - 1; ++level)
        contexts[level] += Scramble((rows_[word] & kSeen[level]) + (word + 1) * 0x9E3779B9);
    for (int word = 0; word < proposal_->row_words; word += 2)
      count += __builtin_popcountll(uint64_t{rows_[word + 1]} << 32 | rows_[word]);
    contexts[kLevels - 1] = count ? __builtin_clz(count) : 32;
    for (int level = 0; level < kLevels; ++level) {
      keys_[level] = Fold(Mix(contexts[level]), level);
      __builtin_prefetch(proposal_->contexts.RowOf(keys_[level]));
    }
  }

  void ChooseEntry() {
    const Randoms randoms{Fold(stream_, node_)};
    const double uniform = randoms.Uniform(kNode);
    const uint32_t* contexts[kLevels];
    int chosen = 0;
    for (int level = 0; level < kLevels; ++level) {
      contexts[level] = proposal_->contexts.Find(keys_[level]);
      escapes_[level + 1] = escapes_[level] * (1 - contexts[level][2] * 0x1p-16);
      chosen += uniform < escapes_[level + 1];
    }
    entry_ = nullptr;
    if (!grows_ || chosen == kLevels) return;
    entry_ =
        proposal_->entries + (contexts[chosen][0] + randoms.Index(kComponent, contexts[chosen][1])) * (2 + tree_.words);
    __builtin_prefetch(entry_);
  }

  void Choose(const RuleSpace& space) {
    const Randoms randoms{Fold(stream_, node_)};
    const Slot choice = Choice();
    choice.Clear(kLeaf);
    if (entry_) {
      choice.Take({entry_ + 1, entry_ + 2, tree_.words});
      *choice.test += randoms.Index(kRule, *entry_);
    } else if (grows_) {
      if (randoms.Coin(kSide)) space.Draw(choice, randoms);
    } else if (const int slot = std::find(tree_.positions, tree_.positions + tree_.Splits(), node_) - tree_.positions;
               slot < tree_.Splits()) {
      choice.Take(tree_.RuleAt(slot));
    }
    for (uint64_t& key : keys_) {
      key = Fold(key, *choice.test >> 16);
      for (int word = 0; word < tree_.words; ++word) key = Fold(key, choice.subset[word]);
      __builtin_prefetch(proposal_->families.RowOf(key));
    }
  }

  void FindChances() {
    static constexpr float kNever = 0;
    for (int level = 0; level < kLevels; ++level) {
      const uint32_t *family = proposal_->families.Find(keys_[level]), offset = Choice().Cut() - family[1];
      chances_[level] = offset < family[2] ? proposal_->chances + family[0] + offset : &kNever;
      __builtin_prefetch(chances_[level]);
    }
  }

  void MoveOn(const double* rule_priors) {
    const Slot choice = Choice();
    const bool splits = *choice.test != kLeaf;
    double chance = escapes_[kLevels] * (splits ? rule_priors[choice.Column()] : 1) / 2;
    for (int level = 0; level < kLevels; ++level) chance += (escapes_[level] - escapes_[level + 1]) * *chances_[level];
    product_ *= chance;
    if (product_ < 1e-100) *log_chance_ += std::log(product_), product_ = 1;
    if (!splits) return PassLeaf();
    if (grows_) {
      if (*tree_.leaf_count >= std::min(proposal_->most_leaves, tree_.padding) || node_ >> kMostDepth) return Stop(0);
      tree_.Open(leaves_passed_, node_), tree_.RuleAt(leaves_passed_).Take(choice);
    }
    GoLeft(choice);
  }

 private:
  Slot Choice() { return {choice_, choice_ + 1, tree_.words}; }
  uint32_t* Waiting(int depth) { return waiting_ + depth * proposal_->row_words; }
  void Stop(double factor) { node_ = 0, *log_chance_ += std::log(product_ * factor); }

  // Next comes the sibling of the leaf's nearest ancestor that is a left child.
  void PassLeaf() {
    ++leaves_passed_;
    node_ = (node_ + 1) >> __builtin_ctz(node_ + 1);
    if (node_ == 1) return Stop(1);
    std::copy_n(Waiting(Depth(node_) - 1), proposal_->row_words, rows_);
  }

  void GoLeft(const Slot& rule) {
    const int n_words = proposal_->row_words;
    const int32_t* first_bins = proposal_->first_bins + rule.Column();
    uint32_t* __restrict right = Waiting(Depth(node_));
    const auto send_left = [&](const uint32_t* __restrict from, int bin) {
      const uint32_t* __restrict rows = proposal_->by_bin + int64_t{bin} * n_words;
      for (int word = 0; word < n_words; ++word) right[word] = (from ? from : right)[word] & ~rows[word];
    };
    send_left(rows_, first_bins[0] + rule.Cut());
    if (rule.MissingLeft()) send_left(nullptr, first_bins[1] - 1);
    for (int word = 0; word < rule.words; ++word)
      for (uint32_t levels = rule.subset[word]; levels; levels &= levels - 1)
        send_left(nullptr, first_bins[0] + 32 * word + __builtin_ctz(levels));
    for (int word = 0; word < n_words; ++word) rows_[word] ^= right[word];
    node_ *= 2;
  }

  const TreeProposal* proposal_;
  Draft tree_;
  bool grows_;
  uint64_t stream_, keys_[kLevels];
  double *log_chance_, product_, escapes_[kLevels + 1] = {1};
  const float* chances_[kLevels];
  uint32_t node_ = 0, *entry_, choice_[1 + kMostSubsetWords];
  int leaves_passed_;
  alignas(64) uint32_t rows_[kMostRowWords], waiting_[kMostDepth * kMostRowWords];
};

ffi::Error GrowOrFollow(ffi::RemainingArgs operands, ffi::RemainingRets results, int32_t instruction_set) {
  Arrays in = ArraysOf(operands, results, results.size());
  std::vector<double> rule_priors(in.Peek().size);
  const RuleSpace space = RuleSpace::From(in);
  for (size_t column = 0; column < rule_priors.size(); ++column)
    rule_priors[column] = std::exp(space.log_prior[column]);
  std::vector<TreeProposal> proposals;
  while (int64_t(proposals.size()) < in.Peek(8).size)
    proposals.push_back(TreeProposal::From(&in.Peek(), proposals.size()));
  in.taken += 9;
  const int64_t n_trees = in.Peek().size, trees_per_proposal = n_trees / proposals.size();
  const bool* grows = in.Next();
  const uint64_t* streams = in.Next();
  const Draft trees = Draft::From(in);
  double* log_chances = in.Next();
  if (trees.words > kMostSubsetWords || proposals[0].row_words > kMostRowWords)
    return ffi::Error::InvalidArgument("The tree proposal is larger than its kernel allows.");

  thread_local std::vector<Walk> walks(kTogether);
  ChooseOps(instruction_set, [&, walks = walks.data()](auto ops) {
    RunWith(ops, [&] {
      for (int64_t next = 0;;) {
        Walk* active[kTogether];
        int n_active = 0;
        for (Walk* walk = walks; walk < walks + kTogether; ++walk) {
          for (; walk->IsOver() && next < n_trees; ++next)
            walk->Start(proposals[next / trees_per_proposal], trees.Nth(next), grows[next], streams[next],
                        log_chances + next);
          if (!walk->IsOver()) active[n_active++] = walk;
        }
        if (!n_active) return;
        for (int index = 0; index < n_active; ++index) active[index]->HashRows();
        for (int index = 0; index < n_active; ++index) active[index]->ChooseEntry();
        for (int index = 0; index < n_active; ++index) active[index]->Choose(space);
        for (int index = 0; index < n_active; ++index) active[index]->FindChances();
        for (int index = 0; index < n_active; ++index) active[index]->MoveOn(rule_priors.data());
      }
    });
  });
  return ffi::Error::Success();
}

}  // namespace
}  // namespace bcart

#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(bcart_grow_or_follow, bcart::GrowOrFollow,
                              bcart::WithArrays(xla::ffi::Ffi::Bind()).Attr<int32_t>("instruction_set"));
#pragma GCC visibility pop
