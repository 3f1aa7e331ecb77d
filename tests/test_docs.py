import re
import runpy
import shlex
from pathlib import Path

import pytest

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
