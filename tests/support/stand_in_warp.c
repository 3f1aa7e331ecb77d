// A block's threads as coroutines. Each runs until it votes, so none sees what another has not yet had to do.
#include <stdint.h>
#include <stdlib.h>
#include <ucontext.h>

enum { WARP = 32, MOST_WARPS = 4, STACK_BYTES = 16 << 20 };

int warp_thread, warp_number, warp_count, warp_block, warp_blocks;  // The special registers.
static ucontext_t scheduler, threads[MOST_WARPS][WARP];
static uint32_t cast, counted, waiting, ended[MOST_WARPS];
static void (*kernel)(void *), *kernel_values;

uint32_t warp_vote(int yes) {
  cast |= (uint32_t)(yes & 1) << warp_thread;
  swapcontext(&threads[warp_number][warp_thread], &scheduler);
  return counted;
}

void warp_barrier(void) {
  waiting |= 1u << warp_thread;
  swapcontext(&threads[warp_number][warp_thread], &scheduler);
}

static void run_thread(void) {
  kernel(kernel_values);
  ended[warp_number] |= 1u << warp_thread;
}

// Up to its next barrier, or its end. Returns whether its threads kept together: all voted equally often.
static int run_warp(void) {
  for (waiting = 0; !waiting && !ended[warp_number]; counted = cast)
    for (cast = 0, warp_thread = 0; warp_thread < WARP; warp_thread++)
      swapcontext(&scheduler, &threads[warp_number][warp_thread]);
  return waiting == UINT32_MAX || ended[warp_number] == UINT32_MAX;
}

int run_block(void (*start)(void *), void *values) {
  static char *stacks;
  if (!stacks) stacks = malloc((size_t)MOST_WARPS * WARP * STACK_BYTES);
  kernel = start, kernel_values = values;
  for (int i = 0; i < warp_count * WARP; i++) {
    ucontext_t *thread = &threads[i / WARP][i % WARP];
    getcontext(thread);
    thread->uc_stack = (stack_t){.ss_sp = stacks + (size_t)i * STACK_BYTES, .ss_size = STACK_BYTES};
    thread->uc_link = &scheduler;
    makecontext(thread, run_thread, 0);
    ended[i / WARP] = 0;
  }
  for (int running = 1; running;)
    for (running = warp_number = 0; warp_number < warp_count; warp_number++) {
      if (!ended[warp_number] && !run_warp()) return 0;
      running |= !ended[warp_number];
    }
  return 1;
}
