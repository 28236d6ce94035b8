"""The time of one DDPG update from pixels, beside PyTorch's for the same network, each on one core.

    python benchmarks/pixel_update.py [--repeats N]

Elevon's time includes sampling from replay. PyTorch is given one batch of bytes that is ready, and runs in whichever
of its two memory formats is faster. Both share the encoder between actor and critic and train it through the critic.
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

from peers.launch import LAST_CORE, peers_python, run_pinned

SIDE, CHANNELS, FRAMES, ACTIONS, UPDATES = 64, 3, 3, 2, 32

# Convolutions as (filters, kernel, stride), the width of a normed dense layer after them, hidden width, batch.
NETWORKS = {
    "default encoder": ([(16, 4, 4), (32, 3, 2)], 64, 128, 64),
    "ddpg-paper-pixels": ([(32, 4, 2), (32, 4, 2), (32, 5, 2)], 0, 200, 16),
}


def time_elevon(convolutions, features, width, batch_size):
    import gymnasium
    import numpy as np

    import elevon

    layers = [word for n, side, stride in convolutions for word in (f"conv {n} kernel={side} stride={stride}", "relu")]
    layers += [f"dense {features}", "layer_norm", "tanh"] if features else []
    images = gymnasium.spaces.Box(0, 255, (SIDE, SIDE, CHANNELS), np.uint8, seed=0)
    actions = gymnasium.spaces.Box(-1, 1, (ACTIONS,), seed=0)
    settings = {"hidden": (width, width), "batch_size": batch_size, "warmup_steps": 0, "update_every": UPDATES}
    agent = elevon.Agent(images, actions, "ddpg", image_encoder=layers, history=FRAMES, buffer_size=1000, **settings)
    observation, times = images.sample(), []
    while len(times) < 4:
        agent.observe(observation, actions.sample(), 1.0, observation := images.sample(), False, False, learn=False)
        start = time.perf_counter()
        if updates := agent.learn():
            times.append((time.perf_counter() - start) / updates)
    return statistics.median(times[1:])


def time_torch(convolutions, features, width, batch_size):
    import torch

    return min(
        time_torch_in(layout, convolutions, features, width, batch_size)
        for layout in (torch.contiguous_format, torch.channels_last)
    )


def time_torch_in(layout, convolutions, features, width, batch_size):
    import copy

    import torch
    from torch import nn

    def head(inputs, outputs):
        return nn.Sequential(
            nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, outputs)
        )

    frames = torch.randint(255, (2, batch_size, FRAMES * CHANNELS, SIDE, SIDE), dtype=torch.uint8)
    obs, next_obs = (each.contiguous(memory_format=layout) for each in frames)
    action, reward = torch.rand(batch_size, ACTIONS), torch.rand(batch_size, 1)
    encoder, channels = nn.Sequential(), FRAMES * CHANNELS
    for filters, side, stride in convolutions:
        encoder.extend([nn.Conv2d(channels, channels := filters, side, stride), nn.ReLU()])
    size = encoder.append(nn.Flatten())(obs.float()).shape[1]
    if features:
        encoder.extend([nn.Linear(size, size := features), nn.LayerNorm(features), nn.Tanh()])
    actor, critic = head(size, ACTIONS).append(nn.Tanh()), head(size + ACTIONS, 1)
    online = nn.ModuleList([encoder.to(memory_format=layout), actor, critic])
    target_encoder, target_actor, target_critic = targets = copy.deepcopy(online)
    critic_adam = torch.optim.Adam([*encoder.parameters(), *critic.parameters()], fused=True)
    actor_adam = torch.optim.Adam(actor.parameters(), fused=True)

    def update():
        with torch.no_grad():
            seen = target_encoder(next_obs / 255)
            target = reward + 0.99 * target_critic(torch.cat([seen, target_actor(seen)], 1))
        seen = encoder(obs / 255)
        critic_adam.zero_grad()
        nn.functional.mse_loss(critic(torch.cat([seen, action], 1)), target).backward()
        critic_adam.step()
        actor_adam.zero_grad()
        (-critic(torch.cat([seen.detach(), actor(seen.detach())], 1)).mean()).backward(inputs=list(actor.parameters()))
        actor_adam.step()
        with torch.no_grad():
            for old, new in zip(targets.parameters(), online.parameters(), strict=True):
                old.lerp_(new, 0.01)

    times = []
    for _ in range(UPDATES):
        start = time.perf_counter()
        update()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--job", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        library, name = options.job
        print(json.dumps({"elevon": time_elevon, "torch": time_torch}[library](*NETWORKS[name])))
        return
    pythons = {"elevon": sys.executable, "torch": peers_python()}
    for name in NETWORKS:
        times = {library: [] for library in pythons}
        for _ in range(options.repeats):
            for library, python in pythons.items():
                times[library].append(float(run_pinned([python, Path(__file__), "--job", library, name], LAST_CORE)[0]))
        ours, theirs = (statistics.median(each) * 1000 for each in times.values())
        print(f"{name}: Elevon {ours:.1f} ms, PyTorch {theirs:.1f} ms, which is {theirs / ours:.2f} times as long")


if __name__ == "__main__":
    main()
