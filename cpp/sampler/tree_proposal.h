// `grow_or_follow` of _sampler/tree_proposal/growing.py.
#pragma once

#include <cmath>
#include <cstring>

#include "sweep/rules.h"

namespace bcart::growing {

// As in _sampler/tree_proposal/row_sample.py and tables.py.
constexpr int kLevels = 4, kMostDepth = 30, kMostRowWords = 64, kMostSubsetWords = 34;
constexpr uint32_t kLeaf = 0xFFFF0000;

#ifdef __CUDA_ARCH__
BCART_ALSO_ON_GPU inline void Prefetch(const void*) {}
BCART_ALSO_ON_GPU inline int CountBits(uint64_t bits) { return __popcll(bits); }
#else
BCART_ALSO_ON_GPU inline void Prefetch(const void* address) { __builtin_prefetch(address); }
BCART_ALSO_ON_GPU inline int CountBits(uint64_t bits) { return __builtin_popcountll(bits); }
#endif

BCART_ALSO_ON_GPU inline int LowestBit(uint32_t bits) { return Depth(bits & -bits); }

struct HashTable {
  const uint32_t* rows;
  uint32_t last_slot;

  BCART_ALSO_ON_GPU const uint32_t* RowOf(uint64_t key) const { return rows + 4 * (key >> 32 & last_slot); }
  BCART_ALSO_ON_GPU const uint32_t* Find(uint64_t key, const uint32_t* absent) const {
    return *RowOf(key) == uint32_t(key) ? RowOf(key) + 1 : absent;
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
};

// What one call reads and changes. Each block of its trees may have a proposal of its own.
struct Growth {
  RuleSpace space;
  uint32_t* tables[8];
  int64_t sizes[8];  // in one proposal
  const int64_t* most_leaves;
  const bool* grows;
  const uint64_t* streams;
  Draft trees;
  double* log_chances;
  int n_columns, n_proposals, n_trees;

  // In the order of _sampler/tree_proposal/compiled.py.
  static Growth From(Arrays& in) {
    Growth all;
    all.n_columns = in.Peek().size, all.space = RuleSpace::From(in), all.n_proposals = in.Peek(8).size;
    for (int array = 0; array < 8; ++array)
      all.sizes[array] = in.Peek().size / all.n_proposals, all.tables[array] = in.Next();
    all.most_leaves = in.Next(), all.n_trees = in.Peek().size, all.grows = in.Next(), all.streams = in.Next();
    all.trees = Draft::From(in), all.log_chances = in.Next();
    return all;
  }

  BCART_ALSO_ON_GPU TreeProposal ProposalFor(int tree) const {
    const int index = tree / (n_trees / n_proposals);
    const auto words = [&](int array) { return tables[array] + sizes[array] * index; };
    const auto table = [&](int array) { return HashTable{words(array), uint32_t(sizes[array] / 4 - 1)}; };
    return {int(sizes[0]), words(0), words(1), reinterpret_cast<int32_t*>(words(2)), table(4), words(5),
            table(6), reinterpret_cast<float*>(words(7)), int(most_leaves[index])};
  }
};

// A node takes the five stages from `HashRows` to `MoveOn`.
class Walk {
 public:
  BCART_ALSO_ON_GPU void Start(const Growth& all, int tree) {
    proposal_ = all.ProposalFor(tree), tree_ = all.trees.Nth(tree);
    grows_ = all.grows[tree], stream_ = all.streams[tree], log_chance_ = all.log_chances + tree;
    node_ = 1, leaves_passed_ = 0, product_ = 1, escapes_[0] = 1, *log_chance_ = 0;
    absent_[0] = absent_[1] = absent_[2] = 0, never_ = 0;
    TakeRows(proposal_.everyone);
    if (*tree_.leaf_count > proposal_.most_leaves) Stop(0);
  }

  BCART_ALSO_ON_GPU bool IsOver() const { return !node_; }

  BCART_ALSO_ON_GPU void HashRows() {
    constexpr uint32_t kSeen[kLevels - 1] = {0xFFFFFFFF, 0x11111111, 0x00010001};
    uint32_t contexts[kLevels] = {}, count = 0;
    for (int word = 0; word < proposal_.row_words; ++word)
      for (int level = 0; level < kLevels - 1; ++level)
        contexts[level] += Scramble((rows_[word] & kSeen[level]) + (word + 1) * 0x9E3779B9);
    for (int word = 0; word < proposal_.row_words; word += 2)
      count += CountBits(uint64_t{rows_[word + 1]} << 32 | rows_[word]);
    contexts[kLevels - 1] = count ? 31 - Depth(count) : 32;
    for (int level = 0; level < kLevels; ++level) {
      keys_[level] = Fold(Mix(contexts[level]), level);
      Prefetch(proposal_.contexts.RowOf(keys_[level]));
    }
  }

  BCART_ALSO_ON_GPU void ChooseEntry() {
    const Randoms randoms{Fold(stream_, node_)};
    const double uniform = randoms.Uniform(kNode);
    const uint32_t* contexts[kLevels];
    int chosen = 0;
    for (int level = 0; level < kLevels; ++level) {
      contexts[level] = proposal_.contexts.Find(keys_[level], absent_);
      escapes_[level + 1] = escapes_[level] * (1 - contexts[level][2] * 0x1p-16);
      chosen += uniform < escapes_[level + 1];
    }
    entry_ = nullptr;
    if (!grows_ || chosen == kLevels) return;
    entry_ =
        proposal_.entries + (contexts[chosen][0] + randoms.Index(kComponent, contexts[chosen][1])) * (2 + tree_.words);
    Prefetch(entry_);
  }

  BCART_ALSO_ON_GPU void Choose(const RuleSpace& space) {
    const Randoms randoms{Fold(stream_, node_)};
    const Slot choice = Choice();
    choice.Clear(kLeaf);
    if (entry_) {
      choice.Take({entry_ + 1, entry_ + 2, tree_.words});
      *choice.test += randoms.Index(kRule, *entry_);
    } else if (grows_) {
      if (randoms.Coin(kSide)) space.Draw(choice, randoms);
    } else {
      for (int slot = leaves_passed_; slot < tree_.Splits() && tree_.positions[slot] >= node_; ++slot)
        if (tree_.positions[slot] == node_) choice.Take(tree_.RuleAt(slot));
    }
    for (uint64_t& key : keys_) {
      key = Fold(key, *choice.test >> 16);
      for (int word = 0; word < tree_.words; ++word) key = Fold(key, choice.subset[word]);
      Prefetch(proposal_.families.RowOf(key));
    }
  }

  BCART_ALSO_ON_GPU void FindChances() {
    for (int level = 0; level < kLevels; ++level) {
      const uint32_t *family = proposal_.families.Find(keys_[level], absent_), offset = Choice().Cut() - family[1];
      chances_[level] = offset < family[2] ? proposal_.chances + family[0] + offset : &never_;
      Prefetch(chances_[level]);
    }
  }

  template <class RulePrior>
  BCART_ALSO_ON_GPU void MoveOn(RulePrior rule_prior) {
    const Slot choice = Choice();
    const bool splits = *choice.test != kLeaf;
    double chance = escapes_[kLevels] * (splits ? rule_prior(choice.Column()) : 1) / 2;
    for (int level = 0; level < kLevels; ++level) chance += (escapes_[level] - escapes_[level + 1]) * *chances_[level];
    product_ *= chance;
    if (product_ < 1e-100) *log_chance_ += std::log(product_), product_ = 1;
    if (!splits) return PassLeaf();
    if (grows_) {
      const int n_leaves = *tree_.leaf_count;
      if (n_leaves >= proposal_.most_leaves || n_leaves >= tree_.padding || node_ >> kMostDepth) return Stop(0);
      tree_.Open(leaves_passed_, node_), tree_.RuleAt(leaves_passed_).Take(choice);
    }
    GoLeft(choice);
  }

 private:
  BCART_ALSO_ON_GPU Slot Choice() { return {choice_, choice_ + 1, tree_.words}; }
  BCART_ALSO_ON_GPU uint32_t* Waiting(int depth) { return waiting_ + depth * proposal_.row_words; }
  BCART_ALSO_ON_GPU void TakeRows(const uint32_t* rows) { memcpy(rows_, rows, proposal_.row_words * sizeof *rows); }
  BCART_ALSO_ON_GPU void Stop(double factor) { node_ = 0, *log_chance_ += std::log(product_ * factor); }

  // Next comes the sibling of the leaf's nearest ancestor that is a left child.
  BCART_ALSO_ON_GPU void PassLeaf() {
    ++leaves_passed_;
    node_ = (node_ + 1) >> LowestBit(node_ + 1);
    if (node_ == 1) return Stop(1);
    TakeRows(Waiting(Depth(node_) - 1));
  }

  BCART_ALSO_ON_GPU void GoLeft(const Slot& rule) {
    const int n_words = proposal_.row_words;
    const int32_t* first_bins = proposal_.first_bins + rule.Column();
    uint32_t* __restrict right = Waiting(Depth(node_));
    const auto send_left = [&](const uint32_t* __restrict from, int bin) {
      const uint32_t* __restrict rows = proposal_.by_bin + int64_t{bin} * n_words;
      for (int word = 0; word < n_words; ++word) right[word] = (from ? from : right)[word] & ~rows[word];
    };
    send_left(rows_, first_bins[0] + rule.Cut());
    if (rule.MissingLeft()) send_left(nullptr, first_bins[1] - 1);
    for (int word = 0; word < rule.words; ++word)
      for (uint32_t levels = rule.subset[word]; levels; levels &= levels - 1)
        send_left(nullptr, first_bins[0] + 32 * word + LowestBit(levels));
    for (int word = 0; word < n_words; ++word) rows_[word] ^= right[word];
    node_ *= 2;
  }

  TreeProposal proposal_;
  Draft tree_;
  bool grows_;
  uint64_t stream_, keys_[kLevels];
  double *log_chance_, product_, escapes_[kLevels + 1];
  const float* chances_[kLevels];
  float never_;
  uint32_t node_ = 0, *entry_, absent_[3], choice_[1 + kMostSubsetWords];
  int leaves_passed_;
  alignas(64) uint32_t rows_[kMostRowWords], waiting_[kMostDepth * kMostRowWords];
};

}  // namespace bcart::growing
