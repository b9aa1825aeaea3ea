// The CUDA row pass for a real card.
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

static constexpr auto kSums = [](cudaStream_t stream, auto... operands) {
  bcart::cuda::Call(stream, operands...);
  const cudaError_t error = cudaGetLastError();
  return error ? ffi::Error::Internal(cudaGetErrorString(error)) : ffi::Error::Success();
};

// The call only launches kernels, so XLA may record it in a CUDA graph.
#pragma GCC visibility push(default)
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    bcart_cuda_sums, kSums,
    bcart::cuda::WithOperands(ffi::Ffi::Bind().Ctx<ffi::PlatformStream<cudaStream_t>>()),
    {ffi::Traits::kCmdBufferCompatible});
#pragma GCC visibility pop
