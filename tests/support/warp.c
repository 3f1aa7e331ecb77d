// One warp on a CPU. Each thread has its own stack, and runs until it comes to a barrier that is not yet full.
// They take turns in a shuffled order, so code that lacks a barrier gives results that differ from seed to seed.
#include <stdint.h>
#include <stdlib.h>
#include <ucontext.h>

enum { THREADS = 32, STACK = 1 << 20, COUNTS = 5 };
enum { RUNNING, WAITING, ENDED };
typedef struct { ucontext_t context; int state; uint32_t mask, vote, votes; } Thread;

// The kernel reads these as its special registers. The test sets all but the first.
int thread, block, blocks;
// A kernel that counts adds to its thread's row. The last count is a clock, which barriers bring to the latest.
int64_t counts[THREADS][COUNTS];

static Thread threads[THREADS];
static ucontext_t scheduler;
static char *stacks;
static void (*kernel)(void *);
static void *parameters;

uint32_t ballot(uint32_t mask, uint32_t vote) {
  Thread *self = &threads[thread];
  self->state = WAITING, self->mask = mask, self->vote = vote & 1;
  uint32_t arrived = 0, votes = 0;
  int64_t latest = 0;
  for (int i = 0; i < THREADS; i++)
    if (mask >> i & 1 && threads[i].state == WAITING && threads[i].mask == mask) {
      arrived |= 1u << i, votes |= threads[i].vote << i;
      if (counts[i][COUNTS - 1] > latest) latest = counts[i][COUNTS - 1];
    }
  for (int i = 0; i < THREADS && arrived == mask; i++)
    if (mask >> i & 1) threads[i].state = RUNNING, threads[i].votes = votes, counts[i][COUNTS - 1] = latest;
  swapcontext(&self->context, &scheduler);
  return self->votes;
}

void barrier(uint32_t mask) { ballot(mask, 0); }

static void start(void) {
  kernel(parameters);
  threads[thread].state = ENDED;
}

// Runs the threads of the mask, and returns how many are left waiting for ever.
int run_warp(void (*entry)(void *), void *values, uint32_t mask, unsigned seed) {
  if (!stacks) stacks = malloc((size_t)THREADS * STACK);
  kernel = entry, parameters = values;
  for (int i = 0; i < THREADS; i++) {
    getcontext(&threads[i].context);
    threads[i].context.uc_stack = (stack_t){.ss_sp = stacks + (size_t)i * STACK, .ss_size = STACK};
    threads[i].context.uc_link = &scheduler;
    threads[i].state = mask >> i & 1 ? RUNNING : ENDED;
    makecontext(&threads[i].context, start, 0);
  }
  for (;;) {
    int ready[THREADS], count = 0, waiting = 0;
    for (int i = 0; i < THREADS; i++) {
      if (threads[i].state == RUNNING) ready[count++] = i;
      waiting += threads[i].state == WAITING;
    }
    if (!count) return waiting;
    thread = ready[rand_r(&seed) % count];
    swapcontext(&scheduler, &threads[thread].context);
  }
}
