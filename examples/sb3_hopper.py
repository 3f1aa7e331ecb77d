"""Train Hopper with Stable-Baselines3's own PPO. It needs the extra `sb3`."""

from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecMonitor, VecNormalize

from jointwise import envs


def train(steps: int = 2_000_000, worlds: int = 64) -> float:
    """Returns the policy's mean score."""
    env = VecNormalize(VecMonitor(envs.to_sb3("hopper", worlds)), gamma=0.997)
    settings = {"n_steps": 128, "batch_size": 16 * worlds, "gamma": 0.997, "gae_lambda": 0.98, "ent_coef": 0.005}
    model = PPO("MlpPolicy", env, learning_rate=1e-3, seed=0, verbose=1, **settings)
    model.learn(steps, log_interval=20)
    env.training = False
    return evaluate_policy(model, env, n_eval_episodes=worlds)[0]


if __name__ == "__main__":
    print(f"Score: {train():.0f}")
