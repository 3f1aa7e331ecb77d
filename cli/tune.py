"""`jointwise tune`: time every layout of a model's worlds on a GPU."""

from jointwise import Scene
from jointwise._worlds import tune

from .run import find_model


def run(model: str, count: int) -> dict[str, float | str]:
    return tune(Scene.from_file(find_model(model)).build(), count, thorough=True)


def as_text(report: dict[str, float | str]) -> str:
    best = max(rate for rate in report.values() if not isinstance(rate, str))

    def line(layout: str, rate: float | str) -> str:
        outcome = f"not usable: {rate}" if isinstance(rate, str) else f"{rate:,.0f} steps/s" + ", kept" * (rate == best)
        return f"{layout:8}{outcome}"

    return "\n".join(line(*row) for row in report.items())
