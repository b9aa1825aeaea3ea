// The CUDA row pass as a custom call for the CPU.
#include "emulation.h"

#include "../../cpp/cuda/call.h"

static constexpr auto kSums = [](auto... operands) {
  bcart::cuda::Call(nullptr, operands...);
  return xla::ffi::Error::Success();
};

XLA_FFI_DEFINE_HANDLER_SYMBOL(bcart_cuda_sums, kSums, bcart::cuda::WithOperands(xla::ffi::Ffi::Bind()));
