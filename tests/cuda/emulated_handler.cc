// The CUDA kernels as custom calls for the CPU.
#include "emulation.h"

#include "../../cpp/cuda/call.h"

namespace ffi = xla::ffi;

static constexpr auto kSums = [](auto... operands) {
  bcart::cuda::CallRowPass(nullptr, operands...);
  return ffi::Error::Success();
};
static constexpr auto kSweep = [](auto... operands) {
  bcart::cuda::CallSweep(nullptr, operands...);
  return ffi::Error::Success();
};

XLA_FFI_DEFINE_HANDLER_SYMBOL(bcart_cuda_sums, kSums, bcart::cuda::WithLaunchShape(ffi::Ffi::Bind()));
XLA_FFI_DEFINE_HANDLER_SYMBOL(bcart_cuda_sweep, kSweep,
                              bcart::cuda::WithLaunchShape(ffi::Ffi::Bind()).Attr<int32_t>("leaf_kind"));
