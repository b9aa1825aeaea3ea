// Runs a CUDA call once, outside Python, where the sanitizers can watch it.
//
// It reads the call's arrays from standard input, each after its sizes, and writes them all back.
#include "emulation.h"

#include <cstdio>
#include <cstdlib>
#include <string>

#include "../../../cpp/native/cuda/short_passes.h"
#include "../../../cpp/native/cuda/sweep.h"

// Takes the threads of a block, the parts of a chain, the file and line of a barrier to remove, the
// call's name, and its last attribute.
int main(int, char** arguments) {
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
  const std::string name = arguments[5];
  const int attribute = std::atoi(arguments[6]);
  if (name == "sums") RunRowPass(nullptr, Operands::From(in), threads, n_parts);
  if (name == "sweep") RunSweep(nullptr, SweepOperands::From(in, attribute), threads, n_parts);
  if (name == "divide") RunDivide(nullptr, DivideOperands::From(in, attribute), threads, n_parts);
  if (name == "histogram") RunHistogram(nullptr, HistogramOperands::From(in, attribute), threads, n_parts);
  for (const std::vector<char>& bytes : memory)
    if (!bytes.empty()) std::fwrite(bytes.data(), bytes.size(), 1, stdout);
}
