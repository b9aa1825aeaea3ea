// The CUDA row pass and sweep for a real card.
#include <cuda_runtime.h>

#include <cstdint>

__device__ inline uint32_t* SharedMemory() {
  extern __shared__ uint32_t words[];
  return words;
}

template <class Operands>
void Launch(cudaStream_t stream, void (*kernel)(Operands), int blocks, int threads, int shared_words,
            const Operands& operands) {
  kernel<<<blocks, threads, shared_words * sizeof(uint32_t), stream>>>(operands);
}

#include "../version.h"
#include "call.h"

namespace ffi = xla::ffi;

static ffi::Error LastError() {
  const cudaError_t error = cudaGetLastError();
  return error ? ffi::Error::Internal(cudaGetErrorString(error)) : ffi::Error::Success();
}

static constexpr auto kSums = [](cudaStream_t stream, auto... operands) {
  bcart::cuda::CallRowPass(stream, operands...);
  return LastError();
};
static constexpr auto kSweep = [](cudaStream_t stream, auto... operands) {
  bcart::cuda::CallSweep(stream, operands...);
  return LastError();
};

static auto OnStream() { return bcart::cuda::WithLaunchShape(ffi::Ffi::Bind().Ctx<ffi::PlatformStream<cudaStream_t>>()); }

// The calls only launch kernels, so XLA may record them in a CUDA graph.
#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(bcart_cuda_sums, kSums, OnStream(), {ffi::Traits::kCmdBufferCompatible});
XLA_FFI_DEFINE_HANDLER_SYMBOL(bcart_cuda_sweep, kSweep, OnStream().Attr<int32_t>("leaf_kind"),
                              {ffi::Traits::kCmdBufferCompatible});
#pragma GCC visibility pop
