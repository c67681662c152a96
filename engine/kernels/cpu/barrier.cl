// The barrier at which the host's cores wait at the end of a step.

// Each has a cache line to itself.
typedef struct {
  volatile int count;
  volatile int sleepers;
  ulong run_steps;  // A launch leaves the address of RunSteps in the first counter.
  int unused[28];
} Counter;

#if ON_HOST_CPU

#define FUTEX_WAIT_PRIVATE 128
#define FUTEX_WAKE_PRIVATE 129

// Linux's futex call, without a time limit. Where it does nothing, a waiting core spins on.
// Out of line, since PoCL 5 and 6 abort on assembly in the kernel's own body.
STEP Futex(volatile global int* word, long operation, long value) {
#ifdef __x86_64__
  long result = 202;
  __asm__ volatile("xor %%r10d, %%r10d\n\tsyscall"
                   : "+a"(result)
                   : "D"(word), "S"(operation), "d"(value)
                   : "rcx", "r10", "r11", "memory");
#elif defined(__aarch64__)
  __asm__ volatile("mov x0, %0\n\tmov x1, %1\n\tmov x2, %2\n\tmov x3, #0\n\tmov x8, #98\n\tsvc #0"
                   :
                   : "r"(word), "r"(operation), "r"(value)
                   : "x0", "x1", "x2", "x3", "x8", "memory");
#endif
}

// Very roughly 20 ns.
INLINE void Pause(void) {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__) || defined(__arm__)
  __builtin_arm_isb(15);
#endif
}

// Adds this core's chunks, and returns whether all are done. OpenCL 1.2 has no fence between
// work-groups; these are compiler built-ins.
INLINE bool ArriveAtBarrier(global Counter* done, int computed, int chunks) {
  if (computed == 0) return false;
  __atomic_thread_fence(__ATOMIC_RELEASE);
  if (atomic_add(&done->count, computed) + computed < chunks) return false;
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  if (done->sleepers > 0) Futex(&done->count, FUTEX_WAKE_PRIVATE, INT_MAX);
  return true;
}

// Returns once all chunks are done. It spins at first, since waking a core takes longer than the
// usual wait. A long wait means that a thread was preempted, so it then sleeps to free a core.
INLINE void WaitAtBarrier(global Counter* done, int chunks) {
  for (int spins = 0; spins < 4000 && done->count < chunks; ++spins) Pause();
  if (done->count < chunks) {
    atomic_inc(&done->sleepers);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    for (int seen = done->count; seen < chunks; seen = done->count)
      Futex(&done->count, FUTEX_WAIT_PRIVATE, seen);
    atomic_dec(&done->sleepers);
  }
  __atomic_thread_fence(__ATOMIC_ACQUIRE);
}

#endif
