"""Sampling a model: Gymnasium environments, rollouts under a policy, and learning targets."""
