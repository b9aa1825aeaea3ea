// From XLA's operands and results to plain arrays.
#pragma once

#include "arrays.h"
#include "xla/ffi/api/ffi.h"

namespace bcart {

namespace ffi = xla::ffi;

// First the operands, but for the last few, whose memory the results share. Then the results.
inline Arrays ArraysOf(ffi::RemainingArgs operands, ffi::RemainingRets results, int in_place = 0) {
  Arrays arrays;
  arrays.all.reserve(operands.size() + results.size());
  const auto add = [&](const ffi::AnyBuffer& buffer) {
    const auto axes = buffer.dimensions();
    arrays.all.push_back({buffer.untyped_data(), int64_t(buffer.element_count()), axes.size() ? axes.back() : 1});
  };
  for (size_t index = 0; index + in_place < operands.size(); ++index) add(operands.get<ffi::AnyBuffer>(index).value());
  for (size_t index = 0; index < results.size(); ++index) add(*results.get<ffi::AnyBuffer>(index).value());
  return arrays;
}

template <class Binding>
auto WithArrays(Binding&& binding) {
  return std::move(binding).RemainingArgs().RemainingRets();
}

}  // namespace bcart
