// The CUDA row pass as an XLA custom call, with its operands in the order of _rows/cuda.py.
#pragma once

#include "row_pass.h"
#include "xla/ffi/api/ffi.h"

namespace bcart::cuda {

namespace ffi = xla::ffi;

template <ffi::DataType kType>
using In = ffi::Buffer<kType>;

template <class Binding>
auto WithOperands(Binding binding) {
  return std::move(binding)
      .template Arg<In<ffi::U16>>().template Arg<In<ffi::S64>>().template Arg<In<ffi::PRED>>()
      .template Arg<In<ffi::S64>>().template Arg<In<ffi::S32>>().template Arg<In<ffi::U32>>()
      .template Arg<In<ffi::U32>>().template Arg<In<ffi::U32>>().template Arg<In<ffi::U32>>()
      .template Arg<In<ffi::S32>>().template Arg<In<ffi::U32>>().template Arg<In<ffi::S32>>()
      .template Arg<In<ffi::S64>>().template Ret<In<ffi::S64>>().template Ret<In<ffi::U32>>()
      .template Attr<int32_t>("threads").template Attr<int32_t>("n_parts");
}

template <class Stream>
void Call(Stream stream, In<ffi::U16> codes, In<ffi::S64> statistics, In<ffi::PRED> categorical,
          In<ffi::S64> limits, In<ffi::S32> band_widths, In<ffi::U32> below, In<ffi::U32> positions,
          In<ffi::U32> tests, In<ffi::U32> subsets, In<ffi::S32> leaf_counts, In<ffi::U32> nodes,
          In<ffi::S32> old_leaf_counts, In<ffi::S64> old_sums, ffi::ResultBuffer<ffi::S64> sums,
          ffi::ResultBuffer<ffi::U32> routes, int32_t threads, int32_t n_parts) {
  const Tree trees{positions.typed_data(), tests.typed_data(), subsets.typed_data(),
                   int(subsets.dimensions().back()), int(positions.dimensions().back()), 0,
                   categorical.typed_data()};
  const Operands operands{codes.typed_data(), statistics.typed_data(), limits.typed_data(),
                          band_widths.typed_data(), below.typed_data(), codes.dimensions().back(),
                          int(statistics.dimensions().back()), int(nodes.element_count()), trees,
                          leaf_counts.typed_data(), nodes.typed_data(), old_leaf_counts.typed_data(),
                          old_sums.typed_data(), sums->typed_data(), routes->typed_data()};
  RunRowPass(stream, operands, threads, n_parts);
}

}  // namespace bcart::cuda
