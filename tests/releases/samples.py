"""One small file of each stored format, which every later release must open."""

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

import elevon

ENV = "Pendulum-v1"
PENDULUM_STATE = [0.6, 0.8, -1.5]
CAMERA = Dict(camera=Box(0, 255, (8, 8, 3), np.uint8), gear=Discrete(3, start=1), speed=Box(-9, 9, (2,)))
THROTTLE = Box(np.float32([0, -2]), np.float32([900, 2]))

BRIEF = {"hidden": (4,), "batch_size": 8, "eval_every": 20, "eval_episodes": 1, "max_episode_steps": 12, "threads": 1}
REPLAY = {"warmup_steps": 8, "random_steps": 8, "update_every": 4}
RUNS = {
    "run-auto": ("auto", BRIEF | REPLAY | {"priority": 0.4, "exploration": "ou", "prediction_weight": 1, "n_step": 3}),
    "run-ppo": ("ppo", BRIEF | {"rollout_steps": 16, "epochs": 1, "n_envs": 2}),
}
EXPERIMENT = BRIEF | REPLAY | {"steps": 20, "score_episodes": 1, "processes": 1, "progress": False}


def sweep(out, seeds):
    return elevon.sweep(ENV, "td3", seeds=seeds, out=out, **EXPERIMENT)


def tune(out, trials):
    space = {"gamma": {"low": 0.9, "high": 0.99}}
    return elevon.tune(ENV, "td3", trials=trials, seeds=1, space=space, out=out, **EXPERIMENT)


def camera_view(step):
    picture = ((np.arange(192).reshape(8, 8, 3) * (step + 3)) % 256).astype(np.uint8)
    return {"camera": picture, "gear": step % 3 + 1, "speed": np.float32([np.sin(step), step / 10])}


def drive(agent, steps):
    for step in range(agent.steps, agent.steps + steps):
        action = agent.act(camera_view(step))
        agent.observe(camera_view(step), action, np.cos(step), camera_view(step + 1), step % 7 == 6, False)


def actions(policy, observations):
    policy.reset()
    return np.ravel([policy(observation) for observation in observations]).tolist()


def describe_learner(owner):
    """What a run or an agent holds. Replay and Adam's moments show in no public value, so this looks inside."""
    learner = owner._learner
    networks = learner.state()["networks"]
    parts = {"online": networks["online"], "target": networks["target"]}
    parts |= {f"{name} moments": moments["second"] for name, moments in networks["moments"].items()}
    return {
        "steps": owner.steps,
        "updates": owner.updates,
        "stored rows": int(learner.buffer.counts.sum()),
        "stored rewards": float(learner.buffer.reward.sum()),
        **{name: float(sum(np.abs(array).sum() for array in part.values())) for name, part in parts.items()},
    }


def describe(owner, observation, action):
    judged = {"value": owner.value(observation, action), "first action": actions(owner.policy, [observation])[0]}
    return describe_learner(owner) | judged


def describe_run(run):
    return describe(run, PENDULUM_STATE, [0.5]) | {"sum of returns": sum(run.returns)}


def describe_agent(agent):
    return describe(agent, camera_view(0), [300, 1])


def write():
    """The files go to the working folder. Gives what opening them must show."""
    expected = {}
    for name, (preset, settings) in RUNS.items():
        run = elevon.train(ENV, preset, steps=30, out=name, progress=False, **settings)
        expected[name] = describe_run(run)
        expected[f"{name} best"] = actions(elevon.load_policy(name, best=True), [PENDULUM_STATE])
    encoders = {
        "image_encoder": ("conv 2 kernel=3 pad=1", "affine", "relu", "pool", "gru 3"),
        "vector_encoder": ("latest", "dense 3", "layer_norm", "elu"),
    }
    settings = {"hidden": (4,), "batch_size": 8, "history": 2, "scale_inputs": True, "actor_norm": "rms"}
    agent = elevon.Agent(CAMERA, THROTTLE, "sac", **settings, **encoders, **REPLAY)
    drive(agent, 18)
    agent.save("agent.safetensors")
    agent.policy.save("policy.safetensors")
    expected["agent"] = describe_agent(agent)
    expected["policy"] = actions(agent.policy, map(camera_view, range(3)))
    expected["sweep"] = sweep("sweep", seeds=1).runs[0].score
    expected["study"] = tune("study", trials=1).trials[0].score
    return expected
