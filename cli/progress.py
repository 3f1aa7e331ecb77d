"""Progress on standard error: a bar on a terminal, and a few plain lines anywhere else."""

import sys
import time

_WIDTH = 30


class Progress:
    def __init__(self, total: int, lines: int = 4) -> None:
        self._total, self._lines, self._printed = total, lines, 0
        self._first: tuple[int, float] | None = None  # The time left counts from here, after any compiling.

    def update(self, done: int, remark: str = "") -> None:
        share, text = done / self._total, f"{done / self._total:4.0%}  step {done:,} of {self._total:,}{remark}"
        start, began = self._first = self._first or (done, time.perf_counter())
        if start < done < self._total:
            text += f", {(time.perf_counter() - began) * (self._total - done) / (done - start):.0f} s left"
        if sys.stderr.isatty():
            bar = ("#" * int(share * _WIDTH)).ljust(_WIDTH, ".")
            print(f"\r[{bar}] {text}\033[K", end="\n" if done == self._total else "", file=sys.stderr, flush=True)
        elif int(self._lines * share) > self._printed:
            self._printed = int(self._lines * share)
            print(text, file=sys.stderr, flush=True)
