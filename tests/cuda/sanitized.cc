// Runs the CUDA row pass or sweep once, outside Python, where the sanitizers can watch it.
//
// It reads the call's arrays from standard input, each after its sizes, and writes them all back.
#include "emulation.h"

#include <cstdio>
#include <cstdlib>

#include "../../cpp/cuda/sweep.h"

// Takes the threads of a block, the parts of a chain, the file and line of a barrier to remove, and
// for a sweep the kind of leaf.
int main(int n_arguments, char** arguments) {
  bcart::Arrays in;
  std::vector<std::vector<char>> memory;
  for (int64_t sizes[3]; std::fread(sizes, sizeof sizes, 1, stdin);) {
    std::vector<char>& bytes = memory.emplace_back(sizes[0]);
    if (sizes[0] && !std::fread(bytes.data(), sizes[0], 1, stdin)) std::abort();
    in.all.push_back({bytes.data(), sizes[1], sizes[2]});
  }
  const int threads = std::atoi(arguments[1]), n_parts = std::atoi(arguments[2]);
  emulation::removed_file = arguments[3], emulation::removed_line = std::atoi(arguments[4]);
  using namespace bcart::cuda;
  if (n_arguments > 5) RunSweep(nullptr, SweepOperands::From(in, std::atoi(arguments[5])), threads, n_parts);
  else RunRowPass(nullptr, Operands::From(in), threads, n_parts);
  for (const std::vector<char>& bytes : memory)
    if (!bytes.empty()) std::fwrite(bytes.data(), bytes.size(), 1, stdout);
}
