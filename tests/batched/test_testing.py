import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jointwise as jw
from jointwise import testing
from jointwise.testing import _backends


def test_a_wrong_gradient_is_named_by_its_place():
    def function(scale, given, count):
        return {
            "fine": scale * given["x"].sum() * count,
            "wrong": (given["x"] ** 2).at[1, 2].add(-jax.lax.stop_gradient(given["x"][1, 2])).sum(),
        }

    arguments = 2.0, {"x": np.ones((2, 3))}, 3
    testing.assert_gradient(lambda *given: function(*given)["fine"], *arguments)
    message = r"result\['wrong'\] by arguments\[1\]\['x'\]\[1, 2\] is 2, and differences give .*off by 1, .* 1 of 14 "
    with pytest.raises(AssertionError, match=message):
        testing.assert_gradient(function, *arguments)


def test_large_functions_are_sampled_and_nan_is_never_missed():
    values = np.linspace(1, 2, 500)
    with jax.enable_x64():
        testing.assert_gradient(jnp.cumprod, values / 1.5, most=8)
        testing.assert_gradient(jnp.minimum, 1.0, np.array(np.inf))
        with pytest.raises(AssertionError, match=r"weighted sum of the results by arguments\[0\]\[499\] is nan"):
            testing.assert_gradient(lambda x: jnp.where(x < 2, jnp.sqrt(2 - x), 0), values, most=8)


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((1,), {}, "needs a finite real number"),
        ((1.0,), {"step": 0}, "`step`"),
        ((1.0,), {"tolerance": -1}, "`tolerance`"),
    ],
)
def test_misuse_is_named(arguments, options, cause):
    with pytest.raises(ValueError, match=cause):
        testing.assert_gradient(jnp.sin, *arguments, **options)


@pytest.fixture(scope="module")
def dumbbell():
    scene = jw.Scene(dt=0.001)
    scene.add_body("left", position=(-1, 0, 5), linear_velocity=(-1, -1, 0), mass=2, gravity_scale=0.5)
    scene.add_body("right", position=(1, 0, 5), linear_velocity=(2, 2, 0), gravity_scale=0.5)
    scene.add_body("unused", linear_velocity=(9, 9, 9), enabled=False)
    scene.add_joint(
        "spring", "6dof", "left", "right", linear_motion=("free",) * 3, linear_stiffness=50, linear_damping=0
    )
    return scene.build(3)


def test_the_quantities_match_their_closed_forms(dumbbell):
    np.testing.assert_allclose(testing.momentum(dumbbell), 0, atol=1e-6)
    np.testing.assert_allclose(testing.angular_momentum(dumbbell)[0], (0, 0, 4), atol=1e-6)
    stretched = dumbbell.bodies["left"].set(position=(-1.2, 0, 5))
    np.testing.assert_allclose(testing.energy(stretched), 6 + 1.5 * 9.81 * 5 + 25 * 0.2**2, rtol=1e-6)


def test_conservation_passes_in_flight_and_says_which_world_breaks_it(dumbbell):
    end = jw.step(dumbbell, 200)
    testing.assert_momentum_conserved(dumbbell, end)
    testing.assert_energy_conserved(dumbbell, end)
    kicked, spun = (
        end.bodies["right"].apply_impulse((0, 0, -3), where=np.arange(3) == 1),
        end.bodies["right"].apply_angular_impulse((0, 0, 1)),
    )
    with pytest.raises(AssertionError, match=r"Momentum in world 1 is .* off by 3, .* 1 of 3 worlds"):
        testing.assert_momentum_conserved(dumbbell, kicked)
    with pytest.raises(AssertionError, match=r"Angular momentum in world .* off by 1"):
        testing.assert_momentum_conserved(dumbbell, spun)
    testing.assert_momentum_conserved(dumbbell, spun, angular=False)
    with pytest.raises(AssertionError, match=r"Energy in world 1 went from 79\.57"):
        testing.assert_energy_conserved(dumbbell, kicked, may_lose=True)
    testing.assert_energy_conserved(kicked, end, may_lose=True)


def test_backends_are_compared(monkeypatch):
    scene = jw.Scene()
    scene.add_body("stone")
    scene.add_body("ball", angular_velocity=(1, 2, 3))
    testing.assert_backends_agree(worlds := scene.build(3), 2)
    pushed = {"force": (1, 0, 0), "where": np.arange(3) == 2}
    monkeypatch.setattr(_backends, "step_once", lambda w: jw.step(w.with_backend("fused").bodies["ball"].set(**pushed)))
    with pytest.raises(
        AssertionError, match=r"In step 1, `position` of 'ball' in world 2 is \(0, .* on xla: off by 6\.94e-05"
    ):
        testing.assert_backends_agree(worlds)
