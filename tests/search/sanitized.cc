// Runs searches of one table on several threads, and prints the weight of each one's modal tree.
//
// The input is blocks of memory, each after its former address, its size and whether it holds pointers.
// The first is the table, and the second the sample. Each gets an allocation of just its size.

#include <cstdio>
#include <map>
#include <thread>

#include "../../cpp/search/short/competitors.cc"
#include "../../cpp/search/short/graph.cc"
#include "../../cpp/search/short/host_passes.cc"
#include "../../cpp/search/short/scanner.cc"
#include "../../cpp/search/short/scores.cc"
#include "../../cpp/search/short/search.cc"

using namespace bcart::short_tree;

int main() {
  std::deque<std::vector<char>> blocks;
  std::map<uint64_t, char*> moved;
  std::vector<size_t> with_pointers;
  for (uint64_t head[3]; std::fread(head, 8, 3, stdin) == 3;) {
    if (head[2]) with_pointers.push_back(blocks.size());
    moved[head[0]] = blocks.emplace_back(head[1]).data();
    if (head[1] && std::fread(blocks.back().data(), 1, head[1], stdin) != head[1]) return 1;
  }
  for (size_t block : with_pointers)
    for (size_t at = 0; at < blocks[block].size(); at += 8) {
      uint64_t word;
      std::memcpy(&word, &blocks[block][at], 8);
      if (moved.count(word)) std::memcpy(&blocks[block][at], &moved[word], 8);
    }
  const SearchTable& table = *reinterpret_cast<const SearchTable*>(blocks[0].data());
  const Sample& sample = *reinterpret_cast<const Sample*>(blocks[1].data());

  std::atomic<int32_t> never = 0, is_cancelled = 0;
  double weights[2];
  const auto find = [&](uint64_t seed) {
    Search search(table, sample, {}, {seed, 1, 1, 0, &never});
    search.Start(nullptr), search.Explore(60);
    std::vector<const Draft*> others;
    for (const Scored& other : search.RunnersUp(4)) others.push_back(other.tree);
    search.Adopt(others, 2);
    weights[seed] = search.Modal().value;
    const Draft* tree = search.Tidied(search.Modal().tree);
    if (tree->rule) search.Competitors(tree, 3);
    std::vector<uint8_t> leaves(table.n_rows);
    std::vector<uint32_t> gaps(2 * tree->n_leaves - 2);
    Route(table, tree, leaves.data(), gaps.data());
  };
  std::thread endless([&] {
    try {
      for (Search search(table, sample, {}, {2, 1, 1, 0, &is_cancelled}); !is_cancelled;)
        search.Start(nullptr), search.Explore(1000);
    } catch (const Stopped&) {
    }
  });
  std::thread first(find, 0), second(find, 1);
  is_cancelled = 1;
  first.join(), second.join(), endless.join();
  std::printf("%.17g %.17g\n", weights[0], weights[1]);
}
