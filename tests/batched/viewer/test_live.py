import functools
import http.client
import http.server
import json
import re
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
from pages import Picture, until
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import jointwise as jw
from jointwise._cli.live import of_model
from jointwise._cli.main import main
from jointwise._demos import DEMOS, rigs
from jointwise._live import server
from jointwise._live.playground import Playground

NAME = "</script><b>"


def _windmill():
    scene = rigs.windmill()
    scene.add_body(NAME, jw.Sphere(0.3), position=(-3, 0, 0.3))
    return scene


@functools.cache
def _playground(name):
    return Playground(replace(DEMOS[name], scene=_windmill) if name == "windmill" else DEMOS[name])


@pytest.fixture
def served(request):
    playground = _playground(request.param)
    for message in ({"do": "reset"}, {"do": "pause", "paused": False}):
        playground.answer(None, json.dumps(message))
    with server.listen(0) as listener, server.serving(listener, playground) as address:
        assert listener.getsockname()[0] == "127.0.0.1"
        yield playground, address


def live(name):
    return pytest.mark.parametrize("served", [name], indirect=True)


def wait(playground, page, seconds):
    """In the simulation's own time."""
    end = playground.worlds.time[0] + seconds
    until(lambda: playground.worlds.time[0] >= end, page)


def enter(page, label, text):
    page.get_by_label(label, exact=True).click()  # Which waits for the panel's values.
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


@live("ragdolls")
@pytest.mark.parametrize("by", ["mouse", "touch"])
def test_a_drag_lifts_a_ragdoll_and_letting_go_drops_it(served, visit, by):
    playground, page = served[0], visit(served[1], has_touch=by == "touch")
    wait(playground, page, 2.5)
    picture, session = Picture(page), page.context.new_cdp_session(page)
    x, y = picture.deepest(picture.orange & (np.arange(picture.orange.shape[1]) < 150))

    def touch(kind, *points):
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y} for y in points]})

    if by == "mouse":
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x, y - 180, steps=4)
    else:
        touch("touchStart", y)
        for rise in (45, 90, 135, 180):
            touch("touchMove", y - rise)
    until(lambda: playground.worlds.joints["mouse grab"].anchor[0, 2] > 1.8, page)
    wait(playground, page, 0.5)
    grab = playground.worlds.joints["mouse grab"]
    held = playground.worlds.bodies.names[int(grab.body_a[0])]
    assert held.startswith("left/") and jw.JOINT_TYPES[int(grab.type[0])] == "ball" and grab.gap[0] < 0.01
    assert playground.worlds.bodies["left/pelvis"].position[0, 2] > 0.7
    assert page.get_by_label("Item").evaluate("menu => menu.selectedOptions[0].text") == held
    assert Picture(page).orange[:, :150].nonzero()[0].min() < picture.orange[:, :150].nonzero()[0].min() - 80

    page.mouse.up() if by == "mouse" else touch("touchEnd")
    until(lambda: playground.worlds.bodies["left/pelvis"].position[0, 2] < 0.6, page)
    assert not playground.worlds.joints["mouse grab"].is_attached[0] and not playground.worlds.errors[0]
    assert not playground.worlds.bodies["projectile0"].enabled[0]


@live("wall")
def test_a_click_breaks_the_wall_and_the_panel_mends_a_joint(served, visit):
    playground, page = served[0], visit(served[1])
    wait(playground, page, 0.2)
    picture = Picture(page)
    page.mouse.click(*picture.deepest(picture.orange))
    until(lambda: playground.worlds.joints.is_broken.any(), page)
    name = playground.worlds.joints.names[int(playground.worlds.joints.is_broken[0].argmax())]
    page.get_by_label("Item").select_option(label=name)
    page.get_by_text("Broken", exact=True).wait_for()
    enter(page, "Break impulse", "inf")
    page.get_by_role("button", name="Re-arm").click()
    page.get_by_text("Attached, under").wait_for()
    assert playground.worlds.joints[name].break_impulse[0] == np.inf
    page.get_by_role("button", name="Reset").click()
    until(lambda: playground.worlds.joints[name].break_impulse[0] == 60, page)


@live("windmill")
def test_edits_in_the_panel_change_the_simulation(served, visit):
    playground, page = served[0], visit(served[1])
    wait(playground, page, 0.1)
    page.get_by_label("Item").select_option(label="axle")
    assert page.locator("aside h2").all_inner_texts() == [section["title"] for section in jw.describe("joint")[1:]]
    enter(page, "Motor speed", "-3")
    until(lambda: abs(playground.worlds.joints["axle"].velocity[0] + 3) < 0.01, page)
    enter(page, "Limits 1", "2")
    page.get_by_text("Joint 'axle': `limits` must be finite, with lower <= upper").wait_for()
    until(lambda: page.get_by_label("Limits 1", exact=True).input_value() == "-0.7854", page)
    enter(page, "Break force", "10")
    until(lambda: playground.worlds.joints["axle"].is_broken[0], page)

    page.get_by_label("Item").select_option(label=NAME)
    assert page.locator("aside h3").all_inner_texts() == ["If static", "If dynamic or kinematic"]
    page.get_by_label("Layers 5 to 8: 6").check()
    page.get_by_label("Masks (collides with): 1").uncheck()
    until(lambda: playground.worlds.bodies[NAME].position[0, 2] < -1, page)
    page.get_by_label("Type").select_option("static")
    until(lambda: playground.worlds.bodies[NAME].is_static[0], page)
    assert (playground.worlds.bodies[NAME].layers[0], playground.worlds.bodies[NAME].masks[0]) == (0b110001, 0b10000)
    assert page.locator("b").count() == 0


@live("ragdolls")
def test_a_mass_past_the_range_is_refused_and_reset_clears_the_message(served, visit):
    playground, page = served[0], visit(served[1])
    page.get_by_label("Item").select_option(label="left/head")
    mass = playground.worlds.bodies["left/head"].mass[0]
    for text, bound in (("1e9", "most"), ("1e30", "most"), ("1e-9", "least")):
        enter(page, "Mass", text)
        page.get_by_text(re.compile(rf"must be at {bound} [\d.e+-]+ kg. Beside '\w+/\w+', of")).wait_for()
        assert playground.worlds.bodies["left/head"].mass[0] == mass
        page.get_by_role("button", name="Reset").click()
        assert page.locator("aside [role=alert]").inner_text() == ""


@live("car")
def test_a_body_type_that_is_refused_gets_its_reason(served, visit):
    page = visit(served[1])
    for name, kind, reason in (
        ("ground", "dynamic", "a plane or a heightfield"),
        ("car", "static", "its character or car"),
    ):
        page.get_by_label("Item").select_option(label=name)
        page.get_by_label("Mass", exact=True).click()  # Which waits for the panel's values.
        page.get_by_label("Type").select_option(kind)
        page.get_by_text(f"'{name}' cannot be {kind}: {reason}").wait_for()


@live("ragdolls")
def test_a_blow_up_pauses_at_the_last_good_state_and_can_be_undone(served, visit):
    playground, page = served[0], visit(served[1])
    page.get_by_label("Item").select_option(label="left/head")
    enter(page, "Force 1", "1e30")
    page.get_by_text("Paused at the last good state").wait_for()
    assert page.get_by_role("button", name="Play").is_visible()
    assert abs(playground.worlds.bodies.linear_velocity).max() < 50 and not playground.worlds.errors[0]
    page.get_by_role("button", name="Undo").click()
    wait(playground, page, 0.2)
    assert not playground.worlds.bodies.force.any() and page.get_by_text("Paused at").count() == 0


@live("windmill")
def test_the_whole_of_a_tiny_value_is_in_view(served, visit):
    page = visit(served[1])
    page.get_by_role("button", name="Pause").click()
    page.get_by_label("Item").select_option(label=NAME)
    for label in ("Torque 1", "Rotation 2", "Gravity scale"):
        enter(page, label, "-0.00000000000000000123456")
        field = page.get_by_label(label, exact=True)
        until(lambda field=field: field.input_value() == "-1.235e-18", page)
        assert field.evaluate("field => field.scrollWidth <= field.clientWidth")


@live("car")
def test_keys_drive_the_car_though_the_script_left_its_hand_brake_on(served, visit):
    playground, page = served[0], visit(served[1])
    names = page.get_by_label("Item").locator("option").all_inner_texts()
    assert "car (car)" in names and len(set(names)) == len(names)
    playground.worlds = jw.step(playground.worlds.cars.set(hand_brake=True, accelerator=0), 600)
    until(lambda: playground.worlds.cars.hand_brake.all(), page)
    page.get_by_label("Contacts").click()
    for key in "wa":
        page.keyboard.down(key)
    until(lambda: playground.worlds.bodies["car"].local_linear_velocity[0, 0] > 2, page)
    assert playground.worlds.cars["car"].steering_angle[0] > 0.1 and not playground.worlds.cars.hand_brake.any()
    page.keyboard.up("w")
    until(lambda: playground.worlds.cars["car"].accelerator[0] == 0, page)


@live("enemy")
def test_keys_walk_turn_and_jump_the_character(served, visit):
    playground, page = served[0], visit(served[1])
    wait(playground, page, 0.1)
    page.keyboard.down("ArrowDown")
    until(lambda: playground.worlds.bodies["player"].position[0, 0] < -6, page)
    page.keyboard.down("ArrowLeft")
    until(lambda: playground.worlds.characters["player"].yaw[0] > 0.3, page)
    page.keyboard.down("Space")
    until(lambda: playground.worlds.bodies["player"].position[0, 2] > 1.5, page)


def test_a_model_file_opens_with_a_slider_for_each_actuator(visit, tmp_path):
    arm = '<body name="pointer"><joint name="j" axis="0 1 0" damping="1"/><geom size=".1"/></body>'
    servo = '<position name="&lt;b>" joint="j" kp="50" ctrlrange="-0.5 0.75"/>'
    (tmp_path / "a.xml").write_text(f"<mujoco><worldbody>{arm}</worldbody><actuator>{servo}</actuator></mujoco>")
    playground = Playground(of_model(tmp_path / "a.xml"))
    with server.listen(0) as listener, server.serving(listener, playground) as address:
        page = visit(address)
        wait(playground, page, 0.1)
        page.get_by_role("slider", name="<b>").press("End")
        until(lambda: abs(playground.worlds.joints["j"].position[0] - 0.75) < 0.01, page)


def click(page, name):
    page.get_by_role("button", name=name).click()


def choose(page, name, label):
    page.get_by_label("Item").select_option(label=name)
    page.get_by_label(label, exact=True).click()  # Which waits for the panel's values.


def test_a_robot_with_no_floor_gets_one_and_its_sliders_can_be_undone_and_redone(visit, tmp_path):
    name, red = "robot0:l_gripper_finger_joint_with_a_long_name", 'rgba="1 0 0 1"'
    leg = '<body pos="0 0 -.3"><joint name="j" damping="1"/><geom size=".1" rgba="0 .7 0 1"/></body>'
    body = f'<body name="trunk"><freejoint/><geom type="box" size=".2 .2 .1" {red}/>{leg}</body>'
    servo = f'<position name="{name}" joint="j" kp="5" ctrlrange="-1 1"/>'
    (tmp_path / "a.xml").write_text(f"<mujoco><worldbody>{body}</worldbody><actuator>{servo}</actuator></mujoco>")
    playground = Playground(of_model(tmp_path / "a.xml"))

    def shows(mass, control):
        return (
            playground.worlds.bodies["trunk"].mass[0] == mass and playground.worlds.actuators.control[0, 0] == control
        )

    with server.listen(0) as listener, server.serving(listener, playground) as address:
        page = visit(address)
        wait(playground, page, 2)
        assert page.get_by_text("has no floor, so one was added").is_visible()
        assert Picture(page).red.sum() > 1000 and playground.worlds.bodies["trunk"].position[0, 2] > -0.5
        assert page.get_by_text(name).evaluate("name => name.scrollWidth <= name.clientWidth")
        choose(page, "trunk", "Mass")
        enter(page, "Mass", "20")
        slider = page.get_by_role("slider").bounding_box()
        page.mouse.move(slider["x"] + slider["width"] / 2, slider["y"] + slider["height"] / 2)
        page.mouse.down()
        page.mouse.move(slider["x"] + slider["width"] + 20, slider["y"], steps=5)
        page.mouse.up()
        until(lambda: shows(20, 1), page)
        click(page, "Undo")
        until(lambda: shows(20, 0), page)
        page.get_by_role("button", name="Redo", disabled=False).wait_for()
        page.keyboard.press("Control+Shift+Z")
        until(lambda: shows(20, 1), page)


@live("car")
@pytest.mark.parametrize("by", ["the box", "an edit"])
def test_the_script_lets_go_of_the_throttle_when_it_is_turned_off(served, visit, by):
    playground, page = served[0], visit(served[1])
    until(lambda: playground.worlds.cars.accelerator[0, 0] == 1, page)
    page.get_by_label("Script").uncheck() if by == "the box" else enter(page, "Linear damping", "0.1")
    until(lambda: not page.get_by_label("Script").is_checked() and playground.worlds.cars.accelerator[0, 0] == 0, page)


@live("door")
def test_the_script_lets_go_of_its_force_and_of_no_other(served, visit):
    playground, page = served[0], visit(served[1])
    until(lambda: playground.worlds.bodies["door"].torque.any(), page)
    with playground._lock:
        playground.worlds = playground.worlds.bodies["post"].set(force=(1, 0, 0))
    page.get_by_label("Script").uncheck()
    until(lambda: not playground.worlds.bodies.torque.any(), page)
    assert playground.worlds.bodies["post"].force[0, 0] == 1


@live("door")
def test_a_typed_value_goes_to_its_own_body_unless_escape_drops_it(served, visit):
    playground, page = served[0], visit(served[1], has_touch=True)
    choose(page, "post", "Gravity scale")
    page.get_by_label("Gravity scale").fill("7")
    page.keyboard.press("Escape")
    until(lambda: page.get_by_label("Gravity scale").input_value() == "1", page)
    page.get_by_label("Linear damping").fill("3")
    picture = Picture(page)
    page.touchscreen.tap(*picture.deepest(picture.orange))
    until(lambda: playground.worlds.bodies["post"].linear_damping[0] == 3, page)
    assert page.get_by_label("Item").evaluate("menu => menu.selectedOptions[0].text") == "door"
    assert (
        playground.worlds.bodies["door"].linear_damping[0] == 0 and (playground.worlds.bodies.gravity_scale == 1).all()
    )


@pytest.mark.parametrize(("served", "key"), [("door", "Space"), ("car", "p")], indirect=["served"])
def test_a_key_pauses_and_does_not_press_the_last_button_again(served, visit, key):
    playground, page = served[0], visit(served[1])
    wait(playground, page, 1)
    click(page, "Reset")
    until(lambda: 0.3 < playground.worlds.time[0] < 1, page)
    page.keyboard.press(key)
    page.get_by_role("button", name="Play").wait_for()
    assert playground.worlds.time[0] > 0.3


@live("door")
def test_only_the_fields_that_a_joint_reads_take_values(served, visit):
    page = visit(served[1])
    choose(page, "hinge", "Motor speed")
    labels = (
        "Motor speed",
        "Limits 1",
        "Enable limits",
        "Twist limit",
        "Free damping",
        "Linear motion 1",
        "Body A",
        "Body B",
    )

    def enabled():
        return [label for label in labels if page.locator("aside").get_by_label(label, exact=True).is_enabled()]

    assert enabled() == ["Motor speed", "Limits 1", "Enable limits"]
    page.get_by_label("Type").select_option("ball")
    until(lambda: enabled() == ["Enable limits", "Twist limit", "Free damping"], page)


@live("door")
def test_a_reload_keeps_follow_and_the_selection(served, visit):
    page = visit(served[1])
    page.get_by_label("Follow").select_option("door")
    choose(page, "hinge", "Motor speed")
    page.reload()
    page.get_by_text("Attached, under").wait_for()
    assert page.get_by_label("Follow").last.evaluate("menu => menu.selectedOptions[0].text") == "door"


@live("enemy")
def test_the_player_stays_in_view_and_shows_its_front(served, visit):
    playground, page = served[0], visit(served[1])
    wait(playground, page, 0.1)
    click(page, "Pause")
    dark = []
    for yaw in (-1.2, np.pi - 1.2):  # Towards the camera, and away from it.
        with playground._lock:
            playground.worlds = playground.worlds.bodies["player"].set(position=(-30, 0, 0.9)).characters.set(yaw=yaw)
        page.wait_for_timeout(1000)
        picture = Picture(page)
        assert picture.orange.sum() > 500
        dark.append((picture.pixels.max(-1) < 90).sum())
    assert dark[0] > dark[1] + 30


@live("windmill")
def test_a_hinged_body_is_pulled_gently_and_let_go_when_its_page_closes(served):
    playground, address = served
    with connect(address.replace("http", "ws") + "socket", origin=address.rstrip("/"), proxy=None) as socket:
        socket.send(json.dumps({"do": "grab", "body": playground.worlds.bodies.index("rotor"), "point": [1.5, 0, 0]}))
        socket.send(json.dumps({"do": "drag", "target": [-5.5, -3, 9]}))  # Which the rotor's tip cannot reach.
        while playground.worlds.time[0] < 1.5:
            socket.send('{"do": "look", "kind": "body", "item": 0}')
            socket.recv()
        axle = playground.worlds.joints["axle"]
        assert abs(axle.position[0] - np.pi / 2) < 0.05 and axle.gap[0] < 1e-3
    for _ in range(500):
        if playground.worlds.joints["mouse grab"].is_attached[0]:
            threading.Event().wait(0.02)
    assert not playground.worlds.joints["mouse grab"].is_attached[0]


@live("windmill")
@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("{", "Expecting"),
        ("[]", "must be an object"),
        ({"do": "rest"}, "Did you mean 'reset'?"),
        ({"do": "grab", "body": 0, "point": [0, 0, 0]}, "Only a dynamic body"),
        ({"do": "fire", "origin": [0, 0, np.nan], "target": [0, 0, 0]}, "`origin` must be three numbers"),
        ({"do": "look", "kind": "car", "item": 0}, "no kind of item 'car'"),
        ({"do": "set", "kind": "body", "item": 99, "name": "mass", "place": 0, "value": 1}, "`item` must be from 0"),
        ({"do": "set", "kind": "body", "item": 2, "name": "mass", "place": 0, "value": "a lot"}, "must be a number"),
        ({"do": "set", "kind": "joint", "item": 0, "name": "body_a", "place": 0, "value": 0}, "not rewirable"),
    ],
)
def test_a_bad_message_is_explained_and_changes_nothing(served, message, cause):
    playground, before = served[0], served[0].worlds
    time.sleep(2 * before.dt)  # So that a step is due.
    assert cause in playground.answer(None, message if isinstance(message, str) else json.dumps(message))["problem"]
    assert playground.worlds is before


@live("windmill")
def test_another_origin_can_neither_drive_it_nor_frame_it(served, browser, tmp_path):
    playground, address = served
    (tmp_path / "index.html").write_text(f'<iframe src="{address}"></iframe>')
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    drive = """(address) => new Promise((done) => {
        const socket = new WebSocket(address.replace("http", "ws") + "socket");
        socket.onopen = () => socket.send('{"do": "look", "kind": "body", "item": 0}');
        socket.onmessage = () => done("driven");
        socket.onerror = () => done("refused");
    })"""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as other, browser.new_page() as page:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        other.shutdown()
        assert page.evaluate(drive, address) == "refused"
        assert page.frames[1].locator("#data").count() == 0 and playground.worlds.time[0] == 0
        page.goto(address)
        assert page.evaluate(drive, address) == "driven"


@live("windmill")
def test_only_its_own_host_and_origin_are_served(served):
    port = int(re.search(r":(\d+)/", served[1])[1])

    def status(host, path="/"):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("GET", path, headers={"Host": f"{host}:{port}"})
        return connection.getresponse().status

    assert [status("localhost"), status("rebound.example"), status("localhost", "/page.py")] == [200, 403, 404]
    for origin in (None, "null", f"http://rebound.example:{port}", f"http://127.0.0.1:{port}0"):
        with pytest.raises(InvalidStatus, match="403"):
            connect(f"ws://127.0.0.1:{port}/socket", origin=origin, proxy=None)


def test_a_port_in_use_gets_a_clear_message(capsys):
    with server.listen(0) as taken:
        port = taken.getsockname()[1]
        assert main(["demo", "door", "--live", "--port", str(port)]) == 1
    wanted = f"error: Port {port} is in use. Choose another with --port, or any free one with --port 0.\n"
    assert capsys.readouterr().err == wanted


@pytest.mark.skipif(sys.platform == "win32", reason="It has no SIGINT to send.")
def test_the_command_serves_a_scripted_demo_until_it_is_interrupted(visit):
    # A shell leaves SIGINT ignored in what it runs in the background.
    start = "import runpy, signal; signal.signal(2, signal.default_int_handler)\n"
    start += "runpy.run_module('jointwise', run_name='__main__')"
    command = [sys.executable, "-c", start, "demo", "door", "--live", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            page = visit(re.search(r"http://\S+", process.stdout.readline())[0])
            until(lambda: page.get_by_label("Torque 3").input_value() in ("40", "-40"), page)
            enter(page, "Torque 3", "5")
            until(lambda: not page.get_by_label("Script").is_checked(), page)
            assert page.get_by_label("Torque 3").input_value() == "5"
            process.send_signal(signal.SIGINT)
            page.get_by_text("The simulation has stopped").wait_for()
            assert process.wait(30) == 130
            assert process.stderr.read() == "door: compiling\n\ninterrupted\n"
        finally:
            process.kill()
