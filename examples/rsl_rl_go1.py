"""Teach the Go1 to walk with rsl_rl's own PPO. It needs the extra `rsl-rl`, and mjlab for the robot."""

from rsl_rl.runners import OnPolicyRunner

from jointwise import envs


def train(iterations: int = 300, worlds: int = 1024, folder: str = "runs/rsl_rl_go1") -> OnPolicyRunner:
    network = {"class_name": "MLPModel", "hidden_dims": [128, 128], "obs_normalization": True}
    settings = {
        "num_steps_per_env": 24,
        "save_interval": 100,
        "obs_groups": {"actor": ["policy"], "critic": ["critic"]},
        "algorithm": {"class_name": "PPO", "gamma": 0.97, "entropy_coef": 0.005},
        "actor": network | {"distribution_cfg": {"class_name": "GaussianDistribution", "init_std": 0.5}},
        "critic": network,
    }
    env = envs.to_rsl_rl("go1", worlds, seed=0)
    runner = OnPolicyRunner(env, settings, folder, str(env.device))
    runner.learn(iterations, init_at_random_ep_len=True)
    return runner


if __name__ == "__main__":
    train()
