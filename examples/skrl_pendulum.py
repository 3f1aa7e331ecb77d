"""Balance the inverted pendulum with skrl's own PPO. It needs the extra `skrl`."""

from skrl.envs.wrappers.torch import wrap_env
from skrl.utils.runner.torch import Runner

from jointwise import envs


def train(steps: int = 2000, worlds: int = 64, folder: str = "runs") -> Runner:
    # skrl takes a time limit's last value from the observation that comes with it, so keep the default autoreset mode.
    env = wrap_env(envs.to_gymnasium("inverted_pendulum", worlds), "gymnasium")
    network = [{"name": "net", "input": "OBSERVATIONS", "layers": [64, 64], "activations": "elu"}]
    policy = {"class": "GaussianMixin", "network": network, "output": "ACTIONS"}
    value = {"class": "DeterministicMixin", "network": network, "output": "ONE"}
    agent = {"class": "PPO", "rollouts": 32, "time_limit_bootstrap": True, "experiment": {"directory": folder}}
    agent |= dict.fromkeys(("observation_preprocessor", "value_preprocessor"), "RunningStandardScaler")
    settings = {"seed": 0, "models": {"separate": True, "policy": policy, "value": value}, "agent": agent}
    settings["memory"] = {"class": "RandomMemory", "memory_size": -1}
    settings["trainer"] = {"class": "SequentialTrainer", "timesteps": steps, "headless": True}
    settings["trainer"]["close_environment_at_exit"] = False
    runner = Runner(env, settings)
    runner.run()
    return runner


if __name__ == "__main__":
    train()
