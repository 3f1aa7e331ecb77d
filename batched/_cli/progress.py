"""Progress on standard error: a bar on a terminal, and a few plain lines anywhere else."""

import sys
import time

_WIDTH = 30


class Progress:
    def __init__(self, total: int) -> None:
        self._total, self._began, self._quarters = total, time.perf_counter(), 0

    def update(self, done: int) -> None:
        share = done / self._total
        left = (time.perf_counter() - self._began) * (1 - share) / share
        text = f"{share:4.0%}  step {done:,} of {self._total:,}" + (
            f", {left:.0f} s left" if done < self._total else ""
        )
        if sys.stderr.isatty():
            bar = ("#" * int(share * _WIDTH)).ljust(_WIDTH, ".")
            print(f"\r[{bar}] {text}\033[K", end="\n" if done == self._total else "", file=sys.stderr, flush=True)
        elif int(4 * share) > self._quarters:
            self._quarters = int(4 * share)
            print(text, file=sys.stderr, flush=True)
