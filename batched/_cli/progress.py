"""Progress on standard error: a bar on a terminal, and a few plain lines anywhere else."""

import sys
import time

_WIDTH = 30


class Progress:
    def __init__(self, total: int, start: int = 0, lines: int = 4) -> None:
        self._total, self._start, self._began = total, start, time.perf_counter()
        self._lines, self._printed = lines, 0

    def update(self, done: int, remark: str = "") -> None:
        share, text = done / self._total, f"{done / self._total:4.0%}  step {done:,} of {self._total:,}{remark}"
        if done == self._start:
            self._began = time.perf_counter()
        elif done < self._total:
            text += f", {(time.perf_counter() - self._began) * (self._total - done) / (done - self._start):.0f} s left"
        if sys.stderr.isatty():
            bar = ("#" * int(share * _WIDTH)).ljust(_WIDTH, ".")
            print(f"\r[{bar}] {text}\033[K", end="\n" if done == self._total else "", file=sys.stderr, flush=True)
        elif int(self._lines * share) > self._printed:
            self._printed = int(self._lines * share)
            print(text, file=sys.stderr, flush=True)
