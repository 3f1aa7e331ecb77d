import json

import pytest

import jointwise as jw
from jointwise._cli.main import main


def outline(fields):
    return [
        (one["title"], one["is_subgroup"], outline(one["fields"])) if "fields" in one else one["name"] for one in fields
    ]


def flat(fields):
    return [field for one in fields for field in (flat(one["fields"]) if "fields" in one else [one])]


def grouped(*groups):
    return outline(jw.describe([{"name": str(i), "group": group} for i, group in enumerate(groups)]))


def test_a_subgroup_sits_at_the_place_of_its_first_property():
    assert grouped("G > Z", "G", "G>A", " G  >  Z ") == [
        ("G", False, [("Z", True, ["0", "3"]), "1", ("A", True, ["2"])])
    ]


def test_ungrouped_properties_come_first_and_then_flat_groups_by_name():
    assert grouped("b", "C", None, "A", "b") == [
        ("", False, ["2"]),
        ("A", False, ["3"]),
        ("b", False, ["0", "4"]),
        ("C", False, ["1"]),
    ]


def test_a_bodys_filtering_shows_both_halves():
    sections = jw.describe("body")
    halves = [("If static", True, ["static_layers"]), ("If dynamic or kinematic", True, ["moving_layers", "masks"])]
    assert ("Collision filtering", False, halves) in outline(sections)
    fields = {field["name"]: field for field in flat(sections)}
    labels = [fields[name]["label"] for name in ("static_layers", "moving_layers", "masks")]
    assert labels == ["Layers 1 to 4", "Layers 5 to 8", "Masks (collides with)"]
    assert "no masks" in fields["static_layers"]["description"]
    assert all(words in fields["type"]["description"] for words in ("set_body_type", "do not move a kinematic"))
    assert (fields["type"]["choices"], fields["mass"]["unit"], fields["masks"]["range"]) == (
        list(jw.BODY_TYPES),
        "kg",
        [0, 255],
    )


@pytest.mark.parametrize("kind", ["body", "shape", "joint", "actuator", "controller", "character", "car"])
def test_every_described_default_is_the_real_one(kind):
    scene = jw.Scene()
    body = scene.add_body("it", jw.Sphere(1))
    items = {
        "body": body,
        "shape": body.shapes[0],
        "joint": scene.add_joint("j"),
        "actuator": scene.add_actuator("a", "j"),
    }
    item = items.get(kind) or getattr(scene, "add_" + kind)(body)
    for field in flat(jw.describe(kind)):
        if field["default"] is not None and field["name"] != "anchor":
            assert (
                json.loads(json.dumps(getattr(item, field["name"]), default=lambda x: x.tolist())) == field["default"]
            )


def test_the_command_prints_text_and_strict_json(capsys):
    assert main(["describe", "body"]) == 0
    assert (
        "Collision filtering\n-------------------\n\n  If static\n    Layers 1 to 4: static_layers = 1"
        in capsys.readouterr().out
    )
    assert main(["describe", "--json"]) == 0
    assert "car" in json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert main(["describe", "jiont"]) == 1
    assert "Did you mean 'joint'" in capsys.readouterr().err
    with pytest.raises(TypeError, match="dict with a `name`"):
        jw.describe(["mass"])
