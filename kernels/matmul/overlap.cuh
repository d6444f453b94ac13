// For a launch with `overlap`, whose blocks may start while the kernel before it in the stream still runs.
#pragma once

// Lets the next kernel's blocks start as soon as there is room for them.
__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Must come before the first read or write of global memory.
__device__ inline void wait_for_last_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
