// A warp's 32 threads as coroutines. Each runs until it votes, so none sees what another has not yet had to do.
#include <stdint.h>
#include <stdlib.h>
#include <ucontext.h>

enum { WARP = 32, STACK_BYTES = 16 << 20 };

int warp_thread, warp_block, warp_blocks;  // The special registers.
static ucontext_t scheduler, threads[WARP];
static uint32_t cast, counted, ended;
static void (*kernel)(void *), *kernel_values;

uint32_t warp_vote(int yes) {
  cast |= (uint32_t)(yes & 1) << warp_thread;
  swapcontext(threads + warp_thread, &scheduler);
  return counted;
}

static void run_thread(void) {
  kernel(kernel_values);
  ended |= 1u << warp_thread;
}

// Returns whether the threads kept together: all voted equally often.
int run_warp(void (*start)(void *), void *values) {
  static char *stacks;
  if (!stacks) stacks = malloc((size_t)WARP * STACK_BYTES);
  kernel = start, kernel_values = values, ended = 0;
  for (int i = 0; i < WARP; i++) {
    getcontext(threads + i);
    threads[i].uc_stack = (stack_t){.ss_sp = stacks + (size_t)i * STACK_BYTES, .ss_size = STACK_BYTES};
    threads[i].uc_link = &scheduler;
    makecontext(threads + i, run_thread, 0);
  }
  while (!ended) {
    for (cast = 0, warp_thread = 0; warp_thread < WARP; warp_thread++) swapcontext(&scheduler, threads + warp_thread);
    counted = cast;
  }
  return ended == UINT32_MAX;
}
