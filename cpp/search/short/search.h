// One restart on one sample. A trial changes a good subtree's root, regrows it and polishes it.
#pragma once

#include "changes.h"
#include "device_passes.h"
#include "editor.h"

namespace bcart::short_tree {

struct Settings {
  uint64_t seed;
  int64_t every_size;  // or only those near the modal one
  int64_t scans_densely;
  double negligible;  // A tree is finished once a sweep adds less than this share of what it gains over one leaf.
  const std::atomic<int32_t>* is_cancelled;
};

class Search {
 public:
  Search(const SearchTable& table, const Sample& sample, const Callbacks& callbacks, const Settings& settings);

  Deadline& deadline() { return deadline_; }
  Drafts& drafts() { return drafts_; }
  void Rest() { host_.Forget(); }
  const BySize& best() const { return graph_->best(); }
  const Scored& Modal() const;

  // Grows a tree greedily from this one, or from the fixed splits. That gives a shared variance its value.
  void Start(const Draft* from);
  // A job is a scan or a new tree. A trial that was made before needs none, so a small problem takes fewer.
  void Explore(int64_t jobs);
  // Takes in other searches' trees, and polishes those that come closest to its own.
  void Adopt(const std::vector<const Draft*>& trees, size_t n_polished);
  // Until no one rule, and no exchange of leaves, improves the best trees.
  void Finish();
  // Whether the modal tree is still this one after each of the others, and then after finishing.
  bool Keeps(const Draft* tree, const std::vector<const Draft*>& others);

  // The best trees under other roots, and with other subtrees, that come closest to the modal one.
  std::vector<Scored> RunnersUp(size_t most);
  const Draft* Tidied(const Draft* tree);
  // The best rules above a tree's two subtrees: one or two for each column, of the `most` that lead.
  std::vector<const Rule*> Competitors(const Draft* tree, size_t most);

 private:
  // A split of a subtree, and the first of its leaves there.
  struct Placed {
    Node* node;
    const Draft* tree;
    int first;
    bool Holds(int leaf) const { return first <= leaf && leaf < first + tree->n_leaves; }
  };

  bool by_error() const { return sample_.error_rate; }
  int64_t n_jobs() const { return editor_.n_scans() + n_added_; }
  Node* root() { return graph_->root(); }
  void Reset(double gain);
  double Add(Node* node, const Draft* tree);
  void FinishSize(int size);
  int ChooseSize();
  std::pair<Node*, const Draft*> ChooseSubtree(int size);
  void Try(int size);
  const Draft* ChangeRoot(Node* node, const Draft* old, double guide);
  void Polish(Node* node, const Draft* tree);
  void Mend(Node* node, const Draft* tree);
  void Place(Node* node, const Draft* tree, int first, std::vector<Placed>& splits);
  std::vector<const Draft*> Repairs(Node* node, const Draft* tree, LeafPair pair);

  const SearchTable table_;
  const Sample sample_;
  const Callbacks callbacks_;
  const bool every_size_;
  const double negligible_;
  Deadline deadline_;
  Random random_;
  Drafts drafts_;
  HostPasses host_;
  DevicePasses device_;
  Judge judge_;
  Scanner scanner_;
  Directions directions_;
  Changes changes_;
  std::unique_ptr<Graph> graph_;
  Editor editor_;
  const Draft* top_;
  Objective objective_;
  std::vector<int> usable_columns_;
  int64_t n_added_ = 0;
  Marks finished_, finished_outlines_, polished_;
};

}  // namespace bcart::short_tree
