// Runs the CUDA row pass once, outside Python, where the sanitizers can watch it.
//
// It reads arrays from standard input, each after its length, and writes the sums to standard output.
#include "emulation.h"

#include <cstdio>
#include <cstdlib>
#include <memory>

#include "../../cpp/cuda/row_pass.h"

template <class T>
struct Input {
  Input() {
    if (std::fread(&size, sizeof size, 1, stdin) != 1) std::abort();
    values.reset(new T[size]);
    if (std::fread(values.get(), sizeof(T), size, stdin) != size_t(size)) std::abort();
  }
  operator T*() const { return values.get(); }

  int size;
  std::unique_ptr<T[]> values;
};

// Takes the threads of a block, the parts of a chain, and the line of a barrier to remove or 0.
int main(int, char** arguments) {
  const Input<uint16_t> codes;
  const Input<int64_t> statistics;
  const Input<bool> categorical;
  const Input<int64_t> limits;
  const Input<int32_t> band_widths;
  const Input<uint32_t> below, positions, tests, subsets;
  const Input<int32_t> leaf_counts;
  const Input<uint32_t> nodes;
  const Input<int32_t> old_leaf_counts;
  const Input<int64_t> old_sums;

  const int stride = codes.size / categorical.size, padding = positions.size / nodes.size;
  std::vector<int64_t> sums(old_sums.size, -1);
  std::vector<uint32_t> routes(nodes.size * (bcart::cuda::kRouteWords + padding), 0);
  const bcart::Tree trees{positions, tests, subsets, subsets.size / positions.size, padding, 0, categorical};
  const bcart::cuda::Operands operands{codes, statistics, limits, band_widths, below, stride,
                                       statistics.size / stride, nodes.size, trees, leaf_counts, nodes,
                                       old_leaf_counts, old_sums, sums.data(), routes.data()};
  emulation::removed_barrier = std::atoi(arguments[3]);
  bcart::cuda::RunRowPass(nullptr, operands, std::atoi(arguments[1]), std::atoi(arguments[2]));
  std::fwrite(sums.data(), sizeof(int64_t), sums.size(), stdout);
}
