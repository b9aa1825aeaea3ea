// The CUDA kernels as XLA custom calls.
//
// The including file supplies `BCART_DEFINE_CALL(symbol, function, more attributes)`.
#pragma once

#include "../custom_call.h"
#include "growth.h"
#include "short_passes.h"
#include "sweep.h"

namespace bcart::cuda {

template <class Binding>
auto WithLaunchShape(Binding&& binding) {
  return WithArrays(std::move(binding)).template Attr<int32_t>("threads").template Attr<int32_t>("n_parts");
}

template <class Stream>
void CallRowPass(Stream stream, ffi::RemainingArgs operands, ffi::RemainingRets results, int32_t threads,
                 int32_t n_parts) {
  Arrays in = ArraysOf(operands, results);
  RunRowPass(stream, Operands::From(in), threads, n_parts);
}

template <class Stream>
void CallSweep(Stream stream, ffi::RemainingArgs operands, ffi::RemainingRets results, int32_t threads, int32_t n_parts,
               int32_t leaf_kind) {
  Arrays in = ArraysOf(operands, results, Sweep::kChangedArrays);
  RunSweep(stream, SweepOperands::From(in, leaf_kind), threads, n_parts);
}

template <class Stream>
void CallGrowth(Stream stream, ffi::RemainingArgs operands, ffi::RemainingRets results, int32_t threads,
                int32_t n_parts) {
  Arrays in = ArraysOf(operands, results, results.size() - 1);
  Launch(stream, GrowTrees, n_parts, threads, 0, GrowthOperands{growing::Growth::From(in), in.Next()});
}

template <class Stream>
void CallDivide(Stream stream, ffi::RemainingArgs operands, ffi::RemainingRets results, int32_t threads,
                int32_t n_parts, int32_t rule_words) {
  Arrays in = ArraysOf(operands, results, results.size());
  RunDivide(stream, DivideOperands::From(in, rule_words), threads, n_parts);
}

template <class Stream>
void CallHistogram(Stream stream, ffi::RemainingArgs operands, ffi::RemainingRets results, int32_t threads,
                   int32_t n_parts, int32_t rule_words) {
  Arrays in = ArraysOf(operands, results, results.size());
  RunHistogram(stream, HistogramOperands::From(in, rule_words), threads, n_parts);
}

}  // namespace bcart::cuda

BCART_DEFINE_CALL(bcart_cuda_sums, CallRowPass, );
BCART_DEFINE_CALL(bcart_cuda_sweep, CallSweep, .Attr<int32_t>("leaf_kind"));
BCART_DEFINE_CALL(bcart_cuda_growth, CallGrowth, );
BCART_DEFINE_CALL(bcart_cuda_divide, CallDivide, .Attr<int32_t>("rule_words"));
BCART_DEFINE_CALL(bcart_cuda_histogram, CallHistogram, .Attr<int32_t>("rule_words"));
