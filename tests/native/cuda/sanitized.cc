// Runs a CUDA call once, outside Python, where the sanitizers can watch it.
//
// It reads the call's arrays from standard input, each after its sizes, and writes them all back.
#include "emulation.h"

#include <cstdio>
#include <cstdlib>
#include <string>

#include "../../../cpp/native/cuda/short_passes.h"
#include "../../../cpp/native/cuda/sweep.h"
#include "../../../cpp/search/short/card.h"

// Searches ask for more jobs than a batch holds, of two kinds. The card answers each with its first word.
void Gather(int n_searches) {
  using namespace bcart::short_tree;
  static std::vector<std::vector<int64_t>> answers;
  Card card([](Batch* batches, int64_t n) {
    answers.assign(n, {});
    for (Batch* batch = batches; batch != batches + n; ++batch) {
      std::vector<int64_t>& own = answers[batch - batches];
      for (int job = 0; job < batch->n_jobs; ++job) own.push_back(batch->words[job * batch->stride]);
      batch->cells = own.data(), batch->job_cells = 1;
    }
    return 0;
  });
  std::vector<std::thread> all;
  for (int search = 0; search < n_searches; ++search)
    all.emplace_back([&, search] {
      card.AddBusy(1);
      for (int turn = 0; turn <= search; ++turn) {
        std::vector<int64_t> found(1 + 300 * search);
        std::vector<CardJob> jobs;
        for (int64_t& own : found)
          jobs.push_back({std::vector<int32_t>(1 + 20 * turn, jobs.size() * n_searches + search), &own, 1, nullptr});
        card.Answer(jobs, search % 2 ? 10 : 300);
        for (const CardJob& job : jobs)
          if (*job.cells != job.words[0]) std::abort();
      }
      card.AddBusy(-1);
    });
  for (std::thread& thread : all) thread.join();
}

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
  if (name == "gather") Gather(threads);
  if (name == "sums") RunRowPass(nullptr, Operands::From(in), threads, n_parts);
  if (name == "sweep") RunSweep(nullptr, SweepOperands::From(in, attribute), threads, n_parts);
  if (name == "divide") RunDivide(nullptr, DivideOperands::From(in, attribute), threads, n_parts);
  if (name == "histogram") RunHistogram(nullptr, HistogramOperands::From(in, attribute), threads, n_parts);
  for (const std::vector<char>& bytes : memory)
    if (!bytes.empty()) std::fwrite(bytes.data(), bytes.size(), 1, stdout);
}
