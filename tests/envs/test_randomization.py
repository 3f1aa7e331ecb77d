import jax
import numpy as np
import pytest
from tasks import Slide

from jointwise import envs
from jointwise.envs import Randomization, Vary

COUNT = 2000


def make(task=Slide, **settings):
    env = envs.to_gymnasium(task, COUNT, "same_step", randomization=Randomization(**settings))
    env.reset(seed=0)
    return env


def test_properties_are_drawn_for_each_world_or_for_each_episode_and_do_not_compound():
    def brake(worlds, key):
        return worlds.joints["rail"].set(friction_loss=jax.random.uniform(key))

    env = make(
        per_world=[Vary("bodies.mass", scale=(1, 3), items="block")],
        per_episode=[Vary("gravity", add=((0, 0, -1), (0, 0, 1))), Vary("actuators.gear", scale=(2, 4)), brake],
    )
    first = env.worlds
    for _ in range(18):
        env.step(np.zeros((COUNT, 1)))
    last = env.worlds
    assert (first.bodies.mass == last.bodies.mass).all()
    assert (first.actuators.gear != last.actuators.gear).all()
    assert not last.gravity[:, :2].any()
    drawn = np.array(
        [last.bodies.mass[:, 0], last.gravity[:, 2], last.actuators.gear[:, 0], last.joints.friction_loss[:, 0]]
    )
    np.testing.assert_allclose([drawn.min(1), drawn.max(1)], [(1, -1, 2, 0), (3, 1, 4, 1)], atol=0.02)
    np.testing.assert_allclose(np.corrcoef(drawn), np.eye(4), atol=0.08)
    np.testing.assert_allclose(last.bodies.inertia[:, 0, 0, 0] / drawn[0], 0.04 / 6, rtol=1e-5)


def test_items_draw_alone_or_together():
    worlds, key = envs.Carry().scene().build(), jax.random.key(0)
    alone, together = (Vary("shapes.friction", between=(0.1, 1), together=one)(worlds, key) for one in (False, True))
    assert (len(np.unique(alone.shapes.friction)), len(np.unique(together.shapes.friction))) == (6, 1)


def test_an_action_comes_after_its_episodes_delay_and_does_not_outlive_it():
    env = make(action_delay=(1, 3))
    for _ in range(2):
        steps = [env.step(np.ones((COUNT, 1))) for _ in range(6)]
        speeds = np.array([step[0][:, 1] for step in steps[:5]])
        delays = np.asarray(np.sum(speeds == 0, 0))
        np.testing.assert_allclose(np.bincount(delays) / COUNT, [0, 1 / 3, 1 / 3, 1 / 3], atol=0.04)
        np.testing.assert_allclose(speeds[-1], 0.1 * (5 - delays), rtol=1e-5)


def test_pushes_come_at_their_rate_and_size():
    class Loose(Slide):
        def scene(self):
            scene = super().scene()
            scene.add_body("heavy", mass=4)
            return scene

    env = make(Loose, push_impulse=2, push_interval=0.4)
    env.step(np.zeros((COUNT, 1)))
    velocity = np.asarray(env.worlds.bodies["heavy"].linear_velocity)
    speeds = np.linalg.norm(velocity, axis=-1)
    assert ((speeds > 0).mean(), speeds.max()) == pytest.approx((0.25, 0.5), abs=0.03)
    np.testing.assert_allclose(velocity.mean(0), 0, atol=0.01)


def test_noise_reaches_only_the_observation_and_is_new_each_step():
    env = make(observation_noise=np.array([0.5, 0.1, 0]))
    first, second = (env.step(np.zeros((COUNT, 1)))[0] for _ in range(2))
    np.testing.assert_allclose(first[:, :2].std(0), (0.5, 0.1), rtol=0.06)
    assert abs(np.corrcoef(first[:, 0], second[:, 0])[0, 1]) < 0.08
    assert (first[:, 2] == second[:, 2]).all()
    assert not env.worlds.bodies.position.any()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (lambda: {"per_world": Vary("body.mass", scale=(1, 2))}, "Did you mean 'bodies'"),
        (lambda: {"per_world": Vary("bodies.mas", scale=(1, 2))}, "Did you mean 'mass'"),
        (lambda: {"per_world": Vary("bodies.mass", scale=(1, 2), items=["blok"])}, "Did you mean 'block'"),
        (lambda: {"per_world": Vary("bodies.mass", add=(-2, 2))}, "'block': `mass` must be finite and above 0"),
        (lambda: {"per_world": Vary("bodies.mass", scale=(2, 1))}, "the lower first"),
        (lambda: {"per_world": Vary("bodies.mass")}, "just one of"),
        (lambda: {"per_world": Vary("bodies.type", between=(0, 2))}, "not a real number"),
        (lambda: {"per_world": {"mass": (1, 2)}}, "must be a list of `Vary`s"),
        (lambda: {"per_world": lambda worlds, key: None}, "must return the worlds"),
        (lambda: {"action_delay": (2, 1)}, r"\(least, most\)"),
        (lambda: {"push_impulse": 1, "push_body": "torso"}, "no body named 'torso'"),
        (lambda: {"observation_noise": [1, 2]}, r"shape \(3,\)"),
    ],
)
def test_bad_settings_are_refused(settings, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        make(**settings())
