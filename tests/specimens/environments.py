"""Plain Python environments for the shipped specs, each with the slips that it invites."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Lake(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(16), spaces.Discrete(4)
    tiles, moves = "SFFFFHFHFFFHHFFG", ((0, -1), (1, 0), (0, 1), (-1, 0))

    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        self.row, self.col, self.clock = 0, 0, 0
        return self.look(), {}

    def look(self):
        return self.row * 4 + self.col

    def step(self, action):
        slip = self.np_random.integers(-1, 2)
        down, right = self.moves[(action + slip) % 4]
        self.row, self.col = min(max(self.row + down, 0), 3), min(max(self.col + right, 0), 3)
        self.clock += 1
        tile = self.tiles[self.row * 4 + self.col]
        terminated, truncated = tile in "HG", self.clock >= 20
        return self.look(), float(tile == "G"), terminated, truncated, {}


class Cliff(gymnasium.Env):
    observation_space, action_space = spaces.MultiDiscrete([4, 12]), spaces.Discrete(4)
    moves = ((-1, 0), (0, 1), (1, 0), (0, -1))

    def reset(self, *, seed=None, options=None):
        self.position = np.array([3, 0])
        return self.position, {}

    def step(self, action):
        self.position = np.clip(self.position + self.moves[action], 0, [3, 11])
        row, col = self.position
        reward, done = -1, (row, col) == (3, 11)
        if row == 3 and 0 < col < 11:
            reward, self.position = -100, np.array([3, 0])
        return self.position, reward, done, False, {}


class Robot(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(3)
    alpha, beta = 0.8, 0.4

    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        self.low = False
        return 0, {}

    def step(self, action):
        reward, luck = (2, 1, 0)[action], self.np_random.random()
        if action == 2:
            self.low = False
        elif action == 0 and not self.low:
            self.low = luck >= self.alpha
        elif action == 0 and luck >= self.beta:
            reward, self.low = -3, False
        return int(self.low), reward, False, False, {}


class Shop(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        self.stock, self.month = self.np_random.integers(4), 0
        return self.stock, {}

    def step(self, action):
        self.stock += action
        cost = (4 + 2 * action if action else 0) + self.stock
        demand = self.np_random.binomial(2, 0.5)
        sold = min(demand, self.stock)
        self.stock -= sold
        self.month += 1
        return self.stock, 8 * sold - cost, self.month == 3, False, {}


class Casino(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(12)

    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        self.room = 0
        return self.room, {}

    def step(self, action):
        if self.room == 1:
            return self.room, np.float32(self.np_random.normal(-0.1, 1)), True, False, {}
        self.room = 1 - action
        return self.room, 0, action == 1, False, {}


class Gambler(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(101), spaces.Discrete(50)

    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        self.capital = self.np_random.integers(1, 100)
        return self.capital, {}

    def step(self, action):
        stake = action + 1
        self.capital += stake if self.np_random.random() < 0.4 else -stake
        return self.capital, int(self.capital == 100), self.capital in (0, 100), False, {}


# The spec that each follows.
RIGHT = {
    Lake: "frozen_lake",
    Cliff: "cliff_walking",
    Robot: "recycling_robot",
    Shop: "inventory",
    Casino: "maximization_bias",
    Gambler: "gambler",
}

_FLAGS = "terminated, truncated, {}"

SLIPS = [
    ("truncation-as-termination", Lake, _FLAGS, "terminated or truncated, False, {}"),
    ("truncation-as-termination", Lake, _FLAGS, "terminated or truncated, truncated, {}"),
    ("termination-as-truncation", Shop, "self.month == 3, False", "False, self.month == 3"),
    ("flags-swapped", Lake, _FLAGS, "truncated, terminated, {}"),
    ("no-terminal-mask", Cliff, "done, False", "False, False"),
    ("no-terminal-mask", Shop, "== 3", "> 3"),
    ("wrong-termination", Lake, 'in "HG"', '== "G"'),
    ("wrong-termination", Lake, "SFFFFHFH", "SFFHFHFH"),
    ("wrong-termination", Gambler, "in (0, 100)", "== 100"),
    ("action-order", Cliff, "(0, 1), (1, 0), (0, -1)", "(1, 0), (0, -1), (0, 1)"),
    ("action-order", Lake, "(action + slip)", "(3 - action + slip)"),
    ("transposed", Lake, "return self.row * 4 + self.col", "return self.col * 4 + self.row"),
    ("sign", Cliff, "position, reward, done", "position, -reward, done"),
    ("sign", Shop, "8 * sold - cost", "cost - 8 * sold"),
    ("reward-scaled", Shop, "8 * sold - cost", "(8 * sold - cost) / 10"),
    ("reward-scaled", Lake, 'float(tile == "G")', '(tile == "G") - 0.01'),
    ("reward-clipped", Cliff, "position, reward, done", "position, max(reward, -1), done"),
    ("wrong-reward", Cliff, "-100", "-101"),
    (
        "wrong-reward",
        Cliff,
        "return self.position, reward,",
        "return self.position, reward + done,",
    ),
    ("wrong-reward", Shop, "8 * sold", "8 * demand"),
    ("wrong-reward", Robot, "= -3,", "= reward - 3,"),
    ("impossible-transition", Cliff, "0 < col < 11", "0 < col < 10"),
    ("impossible-transition", Lake, "min(max(self.col + right, 0), 3)", "(self.col + right) % 4"),
    ("impossible-transition", Lake, "integers(-1, 2)", "integers(4)"),
    ("impossible-transition", Shop, "-= sold", "-= demand"),
    ("state-after-end", Casino, "return self.room, np", "return None, np"),
    ("wrong-probability", Lake, "integers(-1, 2)", "integers(-1, 1)"),
    ("wrong-probability", Lake, "integers(-1, 2)", "choice([-1, 0, 1], p=[0.3, 0.4, 0.3])"),
    ("wrong-probability", Lake, "seed=seed", "seed=42"),
    ("wrong-probability", Robot, "0.8, 0.4", "0.8, 0.6"),
    ("wrong-probability", Robot, "0.8, 0.4", "0.75, 0.4"),
    ("wrong-probability", Shop, "binomial(2, 0.5)", "integers(3)"),
    ("wrong-probability", Gambler, "< 0.4", "< 0.43"),
    ("wrong-noise", Casino, "-0.1, 1", "0.1, 1"),
    ("wrong-noise", Casino, "-0.1, 1", "-0.1, 1.2"),
    ("wrong-noise", Casino, "normal(-0.1, 1)", "uniform(-1.83, 1.63)"),
    ("wrong-noise", Casino, "self.np_random.normal(-0.1, 1)", "-0.1"),
    ("wrong-start", Shop, "self.np_random.integers(4), 0", "0, 0"),
    ("wrong-start", Gambler, "integers(1, 100)", "integers(1, 80)"),
    (
        "wrong-start",
        Cliff,
        "self.position = np.array([3, 0])\n        return",
        "self.position = np.array([0, 0])\n        return",
    ),
]
