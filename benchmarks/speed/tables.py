"""The tables of docs/performance.md. Each function measures one, and may draw its picture."""

import argparse
import statistics
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from harness.report import DOCS, accelerator, beside, child, chosen_peers, error_rows, peer, raced, spread, table
from harness.workload import CORES, MODELS, WORLDS, scene_of

MILLION = 1_000_000


def peers(arguments: argparse.Namespace) -> str:
    results = {model: child("speed.robots", "robot", model) for model in MODELS}
    ours = {model: result["rates"]["jointwise"] for model, result in results.items()}
    if accelerator():
        ours = {model: child("speed.jax_peers", "fused", model)["rate"] for model in MODELS}
    steps = {model: scene_of(model).dt for model in MODELS}
    rows = [["jointwise, fused", *(f"{ours[model]:,.0f} at {1e3 * steps[model]:.3g} ms" for model in MODELS)]]
    for label in results[MODELS[0]]["rates"]:
        theirs = {model: {"rate": results[model]["rates"][label], "dt": steps[model]} for model in MODELS}
        rows += [[label, *(beside(ours[model], theirs[model]) for model in MODELS)]] * (label != "jointwise")
    engines = {"xla": "jointwise, xla"} | ({"warp": "MuJoCo Warp"} if accelerator() else {}) | chosen_peers(arguments)
    for engine, label in engines.items():
        rows.append(
            [label, *(beside(ours[model], peer(arguments, "speed.jax_peers", engine, model)) for model in MODELS)]
        )
    rows.append(["**Times the fastest MuJoCo** (range over rounds)", *(spread(one, 1) for one in results.values())])
    header = ["Steps/s at its time step; times that fused is faster", *map(str.capitalize, MODELS)]
    return table(header, rows + error_rows(results))


def worlds(arguments: argparse.Namespace) -> str:
    from speed.curves import draw_worlds

    results = {model.capitalize(): child("speed.curves", "worlds", model) for model in MODELS}
    if arguments.write:
        draw_worlds(results, DOCS / "worlds.png")
    rows = [
        [f"Times the fastest MuJoCo, {int(count):,} at once", *(spread(one[count], 1) for one in results.values())]
        for count in ("1", "16", "64", "65536")
    ]
    if CORES > 1 and not accelerator():
        rows.append(["Two cores, times one", *(spread(child("speed.scaling", "cores", model), 2) for model in MODELS)])
    return table(["", *results], rows)


def step_sizes(_: argparse.Namespace) -> str:
    from speed.curves import draw

    results = {model.capitalize(): child("speed.curves", "steps", model) for model in MODELS}
    panels = {f"{model} {place}": one[place] for place in results["Ant"] for model, one in results.items()}
    draw(panels, "Milliseconds for a simulated second", "Error, mm", path := Path(gettempdir(), "step_sizes.png"))
    return f"The error against the cost, at steps from 16 ms to 0.5 ms, is drawn in {path}."


def arithmetic(_: argparse.Namespace) -> str:
    results = {model.capitalize(): child("speed.arithmetic", model) for model in MODELS}

    def cell(result: dict, *stages: str) -> str:
        seconds, done = (sum(result["stages"][one][key] for one in stages) for key in ("seconds", "operations"))
        return f"{1e6 * seconds:.2f}; {done / seconds / result['peak']:.0%}"

    stages = list(results["Ant"]["stages"])
    rows = [[stage, *(cell(result, stage) for result in results.values())] for stage in stages]
    rows.append(["**All**", *(cell(result, *stages) for result in results.values())])
    return table(["µs for a world's step on one core; share of its peak rate", *results], rows)


def gradients(arguments: argparse.Namespace) -> str:
    cost, memory, humanoid = (child("speed.gradients", *job) for job in (["cost"], ["memory"], ["cost", "humanoid"]))
    ours, linearized = cost["rates"]["gradient"], child("speed.gradients", "linearize")
    rows = {
        "Forward, steps/s": f"{cost['rates']['forward']:,.0f}",
        "Value and gradient, steps/s": f"{ours:,.0f}",
        "**Times the cost of forward** (range over rounds)": spread(cost, 1),
        "The same for Humanoid": spread(humanoid, 1),
        "Compiling, s": f"{cost['compile_seconds']:.0f}",
        "1,000 steps: XLA's arrays, MB": f"{memory['array_bytes'] / 1e6:,.0f}",
        "1,000 steps: peak memory, MB": f"{memory['peak_bytes'] / 1e6:,.0f}",
        "`linearize` of Humanoid, worlds/s": f"{linearized['rates']['jointwise']:,.0f}",
    }
    if linearized["ratios"]:
        rows["**Times `mjd_transitionFD`**, with its faster solver"] = spread(linearized, 1)
    for engine, label in chosen_peers(arguments).items():
        theirs = peer(arguments, "speed.jax_peers", engine, "ant", "gradient")
        rows[f"{label}: steps/s; times that jointwise is faster"] = beside(ours, theirs)
    return table(["", "Ant"], [list(row) for row in rows.items()])


def environments(arguments: argparse.Namespace) -> str:
    vector, brax = (child("speed.environments", job) for job in ("vector", "brax"))
    rows = {f"{label}, steps/s": f"{rate:,.0f}" for label, rate in vector["rates"].items() if label != "jointwise"}
    rows["jointwise's `VectorEnv`, steps/s"] = f"{vector['rates']['jointwise']:,.0f}"
    rows["**Times Gymnasium's fastest** (range over rounds)"] = spread(vector, 1)
    rows["Times the cost of its physics"] = spread(vector["cost"], 2)
    rows["jointwise in `envs.wrap`, steps/s"] = f"{brax['rates']['jointwise']:,.0f}"
    rows["Times the cost of its physics, in `envs.wrap`"] = spread(brax, 2)
    for engine, label in chosen_peers(arguments).items():
        theirs = peer(arguments, "speed.jax_peers", engine, "ant", "env")
        rows[f"{label}: steps/s; times that jointwise is faster"] = beside(brax["rates"]["jointwise"], theirs)
    return table(["", "Ant"], [list(row) for row in rows.items()])


def cameras(_: argparse.Namespace) -> str:
    result = child("speed.cameras")
    rows = [[f"{label}, images/s", f"{rate:,.0f}"] for label, rate in result["rates"].items()]
    rows.append(["**Times the faster peer** (range over rounds)", spread(result, 1)])
    rows.append(["Pixels whose depth is within 0.1% of MuJoCo's", f"{result['agreement']:.2%}"])
    return table(["", "Humanoid"], [*rows, ["Memory beyond the images, MB", f"{result['spare_bytes'] / 1e6:.0f}"]])


def colors(_: argparse.Namespace) -> str:
    names = "humanoid", "CheetahRun", "Go1JoystickFlatTerrain", "LeapCubeReorient"
    rows = []
    for name in names:
        depth, *others = child("speed.colors", name)["rates"].values()
        rows.append([f"`{name}`", f"{depth:,.0f}", *(f"{depth / rate:.2f}" for rate in others)])
    return table(["Scene", "Depth images/s", "Times that cost, for textured colour", "With shadows too"], rows)


def through_mjx(_: argparse.Namespace) -> str:
    results = {model.capitalize(): child("speed.through_mjx", model)["rates"] for model in MODELS}
    rows = [
        [
            f"{label}, steps/s; `jointwise.mjx` as a share of that",
            *(f"{own[label]:,.0f}; {own['mjx'] / own[label]:.0%}" for own in results.values()),
        ]
        for label in results["Ant"]
        if label != "mjx"
    ]
    return table(
        ["", *results], [["`jointwise.mjx`, steps/s", *(f"{own['mjx']:,.0f}" for own in results.values())], *rows]
    )


def playground(_: argparse.Namespace) -> str:
    results = child("outcomes.playground", seconds=7200)
    ratios = {name: own["rates"][0] / own["rates"][1] for name, own in results.items()}
    rows = [
        [
            name,
            f"{own['difference']:.2g}" if own["finite"] else "not finite",
            *(f"{x:,.0f}" for x in own["rates"]),
            f"{ratios[name]:.1f}",
        ]
        for name, own in results.items()
    ]
    rows.append(["**Median**", "", "", "", f"**{statistics.median(ratios.values()):.1f}**"])
    return table(["Environment", "Difference in `qpos`", "jointwise, actions/s", "MJX, actions/s", "Ratio"], rows)


def ragdolls(_: argparse.Namespace) -> str:
    return raced({"Three ragdolls": child("speed.robots", "ragdolls")})


def changes(_: argparse.Namespace) -> str:
    jobs = {"All are randomised": "randomised", "Half have lost a limb": "lost_limbs"}
    jobs |= {"Half hang from a kinematic forearm": "hanging", "All have a scripted body": "scripted"}
    return raced(
        {label: child("speed.robots", job) for label, job in jobs.items()}, "Times the cost of plain", digits=2
    )


def differing(_: argparse.Namespace) -> str:
    jobs = {"A gripper, with 100 hulls": "objects", "A Go1, on ground of its own": "ground"}
    return raced({label: child("speed.differing", job) for label, job in jobs.items()}, "Times the cost", digits=2)


def crowds(_: argparse.Namespace) -> str:
    jobs = {"plane": "Quadruped on a plane", "heightfield": "On a heightfield", "boxes": "100 boxes in a bin"}
    results = {label: child("speed.crowds", job) for job, label in jobs.items()}
    lines = [raced(results)]
    for i, label in enumerate(("Height from MuJoCo's, mm: median; 95th percentile; most", "With its no-slip pass")):
        misses = (one["height_mm"][i] if "height_mm" in one else () for one in results.values())
        lines.append(f"| {label} | {' | '.join('; '.join(f'{x:.1f}' for x in own) for own in misses)} |")
    chains = child("speed.crowds", "chains", cache="off")
    lines += ["", raced({"Chains": chains}, "Times the cost of 20 links")]
    return "\n".join([*lines, f"| Building 200 links and compiling, s | {chains['first_step_seconds']:.1f} |"])


def scaling(_: argparse.Namespace) -> str:
    def row(model: str, count: int) -> list[str]:
        result = child("speed.scaling", "memory", model, count)
        speed, peak = f"{1e6 * result['step_seconds'] / count:.2f}", f"{result['peak_bytes'] / 1e6:,.0f}"
        return [f"{count:,} {model.capitalize()}s", speed, peak, str(result["flagged"])]

    sizes = ("humanoid", WORLDS), ("humanoid", 10 * WORLDS), ("ant", WORLDS), ("ant", MILLION)
    return table(["Worlds", "µs a world step", "Peak memory, MB", "Flagged"], [row(*size) for size in sizes])


def starting(_: argparse.Namespace) -> str:
    with TemporaryDirectory() as folder:
        cold, *warm = (child("speed.scaling", "first_step", "humanoid", WORLDS, cache=folder) for _ in range(4))
    middle = sorted(warm, key=lambda result: result["seconds"])[1]
    rows = [
        [label, f"{result['seconds']:.1f}", f"{result['import_seconds']:.1f}"]
        for label, result in (("Empty", cold), ("Warm", middle))
    ]
    return table(["Cache of kernels", "Seconds to Humanoid's first step", "Of those, importing"], rows)


def scenes(_: argparse.Namespace) -> str:
    growth = child("speed.scaling", "scenes", cache="off", seconds=3600)["growth_bytes"]
    return (
        f"Building, stepping and dropping 200 different scenes adds at most {growth / 1e6:.0f} MB of resident memory."
    )


SECTIONS = (
    peers,
    worlds,
    step_sizes,
    arithmetic,
    gradients,
    environments,
    cameras,
    colors,
    through_mjx,
    playground,
    ragdolls,
    crowds,
    changes,
    differing,
    scaling,
    starting,
    scenes,
)
