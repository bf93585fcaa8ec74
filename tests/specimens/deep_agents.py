"""Stable-Baselines3's DQN and PPO as `check_agent` takes them, with hooks to plant a mistake."""

import torch
from stable_baselines3 import DQN, PPO


def train_dqn(env, discount, seed, kind=DQN, **changes):
    settings = {
        "learning_rate": lambda remaining: 0.01 * remaining,
        "learning_starts": 100,
        "batch_size": 64,
        "train_freq": 4,
        "target_update_interval": 40,
        "exploration_final_eps": 0.5,
        "policy_kwargs": {"net_arch": [32]},
    }
    agent = kind("MlpPolicy", env, gamma=discount, seed=seed, **settings | changes).learn(1200)
    return lambda observation: agent.q_net(agent.policy.obs_to_tensor(observation)[0])


def train_ppo(env, discount, seed, kind=PPO):
    settings = {
        "learning_rate": lambda remaining: 0.01 * remaining,
        "n_steps": 128,
        "batch_size": 64,
        "n_epochs": 6,
        "policy_kwargs": {"net_arch": [32]},
    }
    policy = kind("MlpPolicy", env, gamma=discount, seed=seed, **settings).learn(1536).policy

    @torch.no_grad()
    def actor(observation):
        return policy.get_distribution(policy.obs_to_tensor(observation)[0]).distribution.probs

    return actor, lambda observation: policy.predict_values(policy.obs_to_tensor(observation)[0])
