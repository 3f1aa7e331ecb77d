"""Run the benchmarks, one at a time and each in its own process, and print the tables of the docs."""

import argparse
import json
import sys

from gpu import tables as gpu_tables
from harness.report import DOCS, PEERS, accelerator, machine
from harness.workload import MODELS, SAVED, scene_of
from outcomes import tables as outcome_tables
from speed import tables as speed_tables

SECTIONS = {one.__name__: one for tables in (speed_tables, outcome_tables, gpu_tables) for one in tables.SECTIONS}


def write(section: str, text: str) -> None:
    """Tables that were measured on a GPU have their own places."""
    mark = f"<!-- {section}{' on a gpu' if accelerator() and section != 'gpu' else ''} -->\n"
    for page in DOCS.glob("*.md"):
        before, found, rest = page.read_text(encoding="utf-8").partition(mark)
        if found:
            page.write_text(before + mark + text + "\n" + rest[rest.index("<!-- end -->") :], encoding="utf-8")
            return
    print(f"No page has a place for this table. Add the lines {mark.strip()} and <!-- end -->.", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"some of {', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--write", action="store_true", help="also put each table into its page of the docs")
    parser.add_argument("--save-scenes", action="store_true", help="only save the robots, for a machine without mujoco")
    parser.add_argument("--brax-python", default=sys.executable, help="a Python whose MuJoCo suits Brax's pipelines")
    parser.add_argument("--runs", help="a folder in which `learning` keeps its runs, and goes on with those it finds")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="the JAX engines to race with")
    parser.add_argument("--seeds", type=int, default=3, help="of each run of `first_order`")
    parser.add_argument("--tasks", nargs="+", default=list(outcome_tables.LEARNED), help="those that `learning` trains")
    parser.add_argument("--every", type=int, default=1, help="`zoo` runs one in so many of the models that it loads")
    arguments = parser.parse_args()
    if arguments.save_scenes:
        SAVED.mkdir(exist_ok=True)
        for name in MODELS:
            (SAVED / f"{name}.json").write_text(json.dumps(scene_of(name).to_dict()), encoding="utf-8")
        return
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()!r}; choose from {', '.join(SECTIONS)}")
    failures = []
    for section in arguments.sections or [name for name in SECTIONS if name != "gpu" or accelerator()]:
        try:
            text = f"{machine()}\n\n{SECTIONS[section](arguments)}"
        except RuntimeError as error:
            failures.append(f"{section}: {error}")
            continue
        print(text, end="\n\n", flush=True)
        if arguments.write:
            write(section, text)
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
