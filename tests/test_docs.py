import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/guide.md",
        "docs/joints.md",
        "docs/scenes.md",
        "docs/bodies.md",
        "docs/motion.md",
        "docs/devices.md",
        "docs/gradients.md",
        "docs/learning.md",
    ],
)
def test_the_examples_run(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert any("assert" in block for block in blocks)
    exec("\n".join(blocks), {})


def test_the_property_tables_are_up_to_date():
    page = runpy.run_path(str(ROOT / "docs" / "write_properties.py"))["page"]()
    assert (ROOT / "docs" / "properties.md").read_text(encoding="utf-8") == page
