"""Train Hopper with Stable-Baselines3's own PPO. It needs the extra `sb3`."""

from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecMonitor, VecNormalize

from jointwise import envs


def train(steps: int = 1_500_000, worlds: int = 32, seed: int = 0) -> float:
    """Returns the policy's mean score."""
    env = VecNormalize(VecMonitor(envs.to_sb3("hopper", worlds)))
    model = PPO("MlpPolicy", env, 5e-4, n_steps=256, batch_size=512, gae_lambda=0.98, seed=seed, verbose=1)
    model.learn(steps, log_interval=10)
    env.training = False
    return evaluate_policy(model, env, n_eval_episodes=worlds)[0]


if __name__ == "__main__":
    print(f"Score: {train():.0f}")
