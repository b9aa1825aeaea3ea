// The CUDA row pass and sweep as XLA custom calls.
#pragma once

#include "../custom_call.h"
#include "sweep.h"

namespace bcart::cuda {

template <class Binding>
auto WithLaunchShape(Binding&& binding) {
  return WithArrays(std::move(binding)).template Attr<int32_t>("threads").template Attr<int32_t>("n_parts");
}

template <class Stream>
void CallRowPass(Stream stream, ffi::RemainingArgs operands, ffi::RemainingRets results, int32_t threads, int32_t n_parts) {
  Arrays in = ArraysOf(operands, results);
  RunRowPass(stream, Operands::From(in), threads, n_parts);
}

template <class Stream>
void CallSweep(Stream stream, ffi::RemainingArgs operands, ffi::RemainingRets results, int32_t threads, int32_t n_parts,
               int32_t leaf_kind) {
  Arrays in = ArraysOf(operands, results, Sweep::kChangedArrays);
  RunSweep(stream, SweepOperands::From(in, leaf_kind), threads, n_parts);
}

}  // namespace bcart::cuda
