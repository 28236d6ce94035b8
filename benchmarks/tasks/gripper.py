"""A small task that needs a continuous move and an on-off grip: fetch a block along a rail, and put it on a mark."""

import gymnasium
import numpy as np
from gymnasium import spaces

STEPS, SPEED, REACH = 60, 0.1, 0.1


def make() -> gymnasium.Env:
    return gymnasium.wrappers.TimeLimit(Gripper(), STEPS)


class Gripper(gymnasium.Env):
    """The grip catches the block only as it closes, so holding it shut is no use. It must let go on the mark."""

    observation_space = spaces.Box(-np.inf, np.inf, (4,))
    action_space = spaces.Dict(grip=spaces.Discrete(2), move=spaces.Box(-1, 1, (1,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hand, self.block = 0.0, self.np_random.uniform(-0.8, 0.8)
        self.mark = self.block + self.np_random.choice([-1, 1]) * self.np_random.uniform(0.3, 0.8)
        self.closed = self.holds = False
        return self._observation(), {}

    def step(self, action):
        closes = bool(action["grip"])
        catches = not self.closed and abs(self.block - self.hand) < REACH
        self.closed, self.holds = closes, closes and (self.holds or catches)
        move = SPEED * float(action["move"][0])
        self.hand += move
        self.block += move * self.holds
        placed = not self.holds and abs(self.mark - self.block) < REACH
        reward = placed - abs(self.block - self.hand) - abs(self.mark - self.block)
        return self._observation(), reward, False, False, {"is_success": placed}

    def _observation(self):
        return np.float32([self.block - self.hand, self.mark - self.block, self.closed, self.holds])
