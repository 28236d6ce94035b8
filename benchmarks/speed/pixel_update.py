"""The time of one update from pixels, beside PyTorch's for the same network, on the same cores.

Elevon's time includes sampling from replay or the rollout. PyTorch is given one batch that is ready, and runs in
whichever of its two memory formats is faster. In DDPG, actor and critic share the encoder, and the critic trains it.
In `ppo-depth-gru` both train it, each with its own Adam, which takes one pass forward and two back.
"""

import statistics
import time
from functools import partial
from itertools import product

from benchmarks.harness import Parser, at_least_one, print_head, print_row
from benchmarks.peers.launch import call

SIDE, CHANNELS, FRAMES, ACTIONS, UPDATES = 64, 3, 3, 2, 32

# Convolutions as (filters, kernel, stride), the width of a normed dense layer after them, hidden width, batch.
NETWORKS = {
    "default-encoder": ([(16, 4, 4), (32, 3, 2)], 64, 128, 64),
    "three-convolutions": ([(32, 4, 2), (32, 4, 2), (32, 5, 2)], 0, 200, 16),
}
DEPTH_GRU, DEPTH_SHAPE, DEPTH_FRAMES, DEPTH_BATCH, DEPTH_VECTOR = "ppo-depth-gru", (72, 128, 1), 5, 64, 3


def median_seconds(update, count):
    update()
    times = []
    for _ in range(count):
        start = time.perf_counter()
        update()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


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


def time_elevon_depth_gru():
    import gymnasium

    import elevon

    box = partial(gymnasium.spaces.Box, seed=0)
    space = gymnasium.spaces.Dict({"depth": box(0, 1, DEPTH_SHAPE), "goal": box(-1, 1, (DEPTH_VECTOR,))}, seed=0)
    epochs = 2  # few, so the pass that assesses the rollout weighs more here than with the preset's ten
    actions = box(-1, 1, (3,))
    agent = elevon.Agent(space, actions, DEPTH_GRU, rollout_steps=DEPTH_BATCH, epochs=epochs)
    observation, times = space.sample(), []
    while len(times) < 2:
        agent.observe(
            observation, agent.act(observation), 1.0, observation := space.sample(), False, False, learn=False
        )
        start = time.perf_counter()
        if updates := agent.learn():
            times.append((time.perf_counter() - start) / updates)
    return times[-1]


def time_torch(layout, convolutions, features, width, batch_size):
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

    return median_seconds(update, UPDATES)


def time_torch_depth_gru(layout):
    import torch
    from torch import nn

    class Affine(nn.Module):
        def __init__(self, size):
            super().__init__()
            self.gain, self.shift = nn.Parameter(torch.ones(size)), nn.Parameter(torch.zeros(size))

        def forward(self, x):
            return x * self.gain + self.shift

    def head(outputs):
        hidden = [layer for inputs in (48, 32) for layer in (nn.Linear(inputs, 32), Affine(32), nn.ELU())]
        return nn.Sequential(*hidden, nn.Linear(32, outputs))

    frames = torch.rand(DEPTH_BATCH * DEPTH_FRAMES, 1, *DEPTH_SHAPE[:2]).contiguous(memory_format=layout)
    goal, action, advantage = torch.rand(DEPTH_BATCH, DEPTH_VECTOR), torch.rand(DEPTH_BATCH, 3), torch.rand(DEPTH_BATCH)
    convolutions, channels = nn.Sequential(Affine(1)), 1
    for step in [(16, 3, 1, 1), (16, 3), (16, 3), 0, (16, 3), (16, 3), 0, (32, 3), (32, 4), 0, (16, 3), (8, 1)]:
        convolutions.extend([nn.Conv2d(channels, *step), nn.ELU(inplace=True)] if step else [nn.MaxPool2d(2)])
        channels = step[0] if step else channels
    convolutions.append(nn.Flatten()).to(memory_format=layout)
    gru = nn.GRU(convolutions(frames[:1]).shape[1], 48, bias=False, batch_first=True)
    after_gru = nn.Sequential(Affine(48), nn.Tanh())
    of_goal = nn.Sequential(nn.Linear(DEPTH_VECTOR, 48, bias=False), Affine(48), nn.Tanh())
    trunk, actor, critic = nn.ModuleList([convolutions, gru, after_gru, of_goal]), head(3), head(1)
    trained = [[*trunk.parameters(), *network.parameters()] for network in (actor, critic)]
    adams = [torch.optim.Adam(parameters, 5e-5, fused=True) for parameters in trained]

    def update():
        features = after_gru(gru(convolutions(frames).reshape(DEPTH_BATCH, DEPTH_FRAMES, -1))[1][0]) + of_goal(goal)
        ratio = torch.exp(-((action - actor(features)) ** 2).sum(1))
        surrogate = torch.minimum(ratio * advantage, ratio.clip(0.8, 1.2) * advantage)
        losses = -surrogate.mean(), nn.functional.mse_loss(critic(features)[:, 0], advantage)
        gradients = [torch.autograd.grad(*pair, retain_graph=True) for pair in zip(losses, trained, strict=True)]
        for adam, parameters, found in zip(adams, trained, gradients, strict=True):
            for parameter, gradient in zip(parameters, found, strict=True):
                parameter.grad = gradient
            adam.step()

    return median_seconds(update, 1)


def run(library, name):
    if library == "elevon":
        return time_elevon_depth_gru() if name == DEPTH_GRU else time_elevon(*NETWORKS[name])
    import torch

    layouts = torch.contiguous_format, torch.channels_last
    return min(time_torch_depth_gru(one) if name == DEPTH_GRU else time_torch(one, *NETWORKS[name]) for one in layouts)


def main():
    parser = Parser(__doc__)
    parser.add_cases([*NETWORKS, DEPTH_GRU])
    parser.add_repeats()
    parser.add_argument("--cores", type=at_least_one, nargs="+", default=[1], metavar="N")
    parser.add_argument("--alone", action="store_true", help="without PyTorch")
    options = parser.parse_args()
    libraries = ["elevon"] if options.alone else ["elevon", "torch"]
    print_head("Network", "Cores", "Library", "Milliseconds", "Over Elevon's")
    for name, cores in product(options.cases, options.cores):
        times = {library: [] for library in libraries}
        for _, library in product(range(options.repeats), libraries):
            timed = call(f"{__spec__.name}:run", library, name, cores=cores, peer=library == "torch")
            times[library].append(timed.result)
        medians = {library: 1000 * statistics.median(each) for library, each in times.items()}
        for library, median in medians.items():
            print_row(name, cores, library, f"{median:.1f}", f"{median / medians['elevon']:.2f}")


if __name__ == "__main__":
    main()
