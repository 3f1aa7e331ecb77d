"""Run the benchmarks, one at a time and each in its own process, and print the tables of the docs."""

import argparse
import json
import sys

import outcome_tables
import speed_tables
from report import DOCS, accelerator, machine
from workload import MODELS, SAVED, scene_of

from jointwise.fuse import instruction_set

SECTIONS = {section.__name__: section for section in (*speed_tables.SECTIONS, *outcome_tables.SECTIONS)}


def write(section: str, text: str) -> None:
    """A GPU's tables have their own places, and so has each instruction set's table of the robots."""
    kind = " gpu" if accelerator() else f" {instruction_set()}" if section == "robots" else ""
    mark = f"<!-- {section}{kind} -->\n"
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
    arguments = parser.parse_args()
    if arguments.save_scenes:
        SAVED.mkdir(exist_ok=True)
        for name in MODELS:
            (SAVED / f"{name}.json").write_text(json.dumps(scene_of(name).to_dict()), encoding="utf-8")
        return
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()!r}; choose from {', '.join(SECTIONS)}")
    failures = []
    for section in arguments.sections or SECTIONS:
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
