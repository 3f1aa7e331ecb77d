import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import jointwise
from jointwise._cli.main import _parser, main

ROOT = Path(__file__).parent.parent
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
}


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```$", PAGES[page], re.DOTALL | re.MULTILINE)
    assert {language for language, _ in found} <= {"python", "py", "sh", "text", "json", "xml"}
    return [code for language, code in found if language in languages]


COMMANDS = [
    command
    for page in PAGES
    for block in blocks(page, "sh")
    for command in re.findall(r"(?:^|&& )jointwise ([^#&\n]*[^#&\s])", block, re.MULTILINE)
]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python", "py")])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(blocks(page, "python", "py"))
    assert "assert" in code
    exec(re.sub(r"policy_updates=\d+", "policy_updates=1", code), {})  # Training is cut short.


@pytest.mark.parametrize("command", COMMANDS)
def test_the_commands_run(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = shlex.split(command)
    arguments = _parser().parse_args(words)
    if arguments.command != "train" and "--live" not in words:  # Those take minutes or never end, and have own tests.
        assert main(words + ["--worlds", "16"] * hasattr(arguments, "worlds")) == 0


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(
        r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", re.sub(r"(?s)```.*?```", "", PAGES[page])
    ):
        target = (ROOT / page).parent / (file or Path(page).name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], file
    assert page == "README.md" or f"]({page})" in PAGES["README.md"], "The README's table lacks this page."


def test_the_property_tables_are_up_to_date():
    page = runpy.run_path(str(ROOT / "docs" / "write_properties.py"))["page"]()
    assert (ROOT / "docs" / "properties.md").read_text(encoding="utf-8") == page


def test_the_guides_sensor_and_actuator_work_as_it_says(tmp_path):
    sensor, actuator = blocks("docs/extending.md", "text")
    package = shutil.copytree(Path(jointwise.__file__).parent, tmp_path / "jointwise")
    for path, code, kinds, line in (
        ("_sensors/altimeter.py", sensor, "_sensors/kinds.py", "**altimeter.KINDS"),
        ("joints/_propeller.py", actuator, "joints/_actuator_kinds.py", '"propeller": _propeller.propeller'),
    ):
        assert f"`{line}`" in PAGES["docs/extending.md"]
        (package / path).write_text(code)
        text = (package / kinds).read_text().replace("from . import ", f"from . import {Path(path).stem}, ")
        (package / kinds).write_text(text.replace("\n}\n", f"\n    {line},\n}}\n"))
    program = """
import jointwise as jw
scene = jw.Scene(dt=0.01, gravity=(0, 0, 0))
scene.add_site("hub", scene.add_body("drone", jw.Sphere(0.1), mass=2))
scene.add_actuator("rotor", kind="propeller", site="hub", wrench=(0, 0, 1, 0, 0, 0), parameters=[0.5] + [0] * 9)
scene.add_sensor("height", "altimeter", site="hub", ground=-1)
print(jw.step(scene.build().actuators.set(control=2), 100).sensordata[0])
"""
    assert float(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)) == pytest.approx(
        1.505, abs=1e-3
    )
