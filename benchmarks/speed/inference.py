"""Microseconds for one action of a 64-64 policy on one core: exported C, onnxruntime, NumPy and Stable-Baselines3.

Every network is two ReLU layers of 64 and a tanh, with random weights; Elevon's also scale their input. C is timed
from C, as a target would call it, and through ctypes, which pays Python's toll as the others do.
"""

import ctypes
import itertools
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import gymnasium
import numpy as np

from benchmarks.harness import Parser, print_head, print_row
from benchmarks.peers.launch import call, run_pinned

ROUNDS = 5  # the best counts, for every contender
IN_PYTHON = {
    "ctypes": "C, -O2, through ctypes",
    "onnxruntime": "onnxruntime",
    "numpy": "Elevon in NumPy",
    "sb3": "Stable-Baselines3 predict",
}

TIMER = """
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include "policy.h"

int main(int count, char **words) {
    static policy_state state;
    static float obs[64][POLICY_OBS_SIZE], action[POLICY_ACTION_SIZE];
    double seconds = atof(words[count - 1]), elapsed = 0, calls = 0;
    for (int i = 0; i < 64; i++)
        for (int j = 0; j < POLICY_OBS_SIZE; j++) obs[i][j] = 2.0f * rand() / RAND_MAX - 1;
    policy_reset(&state);
    for (clock_t start = clock(); elapsed < seconds; elapsed = (double)(clock() - start) / CLOCKS_PER_SEC)
        for (int i = 0; i < 10000; i++, calls++) policy_act(&state, obs[i % 64], action);
    printf("%g", 1e6 * elapsed / calls);
}
"""


def microseconds(act: Callable[[np.ndarray], object], shape: tuple[int, ...], seconds: float) -> float:
    observations = itertools.cycle(list(np.random.default_rng(0).uniform(-1, 1, (64, *shape)).astype(np.float32)))
    timer = timeit.Timer(lambda: act(next(observations)))
    calls, taken = timer.autorange()
    calls = max(1, round(calls / taken * seconds / ROUNDS))
    return 1e6 * min(timer.repeat(ROUNDS, calls)) / calls


def time_in_python(contender: str, env_id: str, folder: str, seconds: float) -> float:
    env = gymnasium.make(env_id)
    shape = env.observation_space.shape
    if contender == "sb3":
        from stable_baselines3 import TD3

        model = TD3("MlpPolicy", env, policy_kwargs={"net_arch": [64, 64]}, buffer_size=1, device="cpu")
        return microseconds(lambda obs: model.predict(obs, deterministic=True), shape, seconds)
    if contender == "onnxruntime":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(f"{folder}/policy.onnx", options)
        return microseconds(lambda obs: session.run(["action"], {"obs": obs}), (1, *shape), seconds)
    if contender == "ctypes":
        library = ctypes.CDLL(f"{folder}/policy.so")
        state = ctypes.create_string_buffer(2**20)
        action = (ctypes.c_float * env.action_space.shape[0])()
        return microseconds(lambda obs: library.policy_act(state, obs.tobytes(), action), shape, seconds)
    import elevon

    return microseconds(elevon.load_policy(folder), shape, seconds)


def time_in_c(folder: Path, flags: str, seconds: float) -> float:
    (folder / "timer.c").write_text(TIMER)
    subprocess.run(["cc", *flags.split(), "timer.c", "policy.c", "-lm", "-o", "timer"], cwd=folder, check=True)
    return min(float(run_pinned([folder / "timer", str(seconds / ROUNDS)]).result) for _ in range(ROUNDS))


def write_policy(env: gymnasium.Env, folder: Path) -> None:
    import elevon

    design = {"hidden": (64, 64), "activation": "relu", "actor_norm": "none", "scale_inputs": True}
    policy = elevon.Agent(env.observation_space, env.action_space, "td3", buffer_size=100_000, **design).policy
    policy.save(folder / "policy.safetensors")
    for name in ("policy.c", "policy.onnx"):
        elevon.export(policy, folder / name)
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "policy.c", "-lm", "-o", "policy.so"], cwd=folder, check=True)


def main() -> None:
    parser = Parser(__doc__)
    parser.add_argument("--env", default="HalfCheetah-v5", help="it gives the sizes of observations and actions")
    parser.add_argument("--seconds", type=float, default=1.0, help="how long to time each contender")
    parser.add_argument("--contenders", nargs="+", choices=IN_PYTHON, default=list(IN_PYTHON), help="beside C")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write_policy(gymnasium.make(options.env), Path(folder))
        times = {
            f"C, {flags}": time_in_c(Path(folder), flags, options.seconds) for flags in ("-O2", "-O2 -march=native")
        }
        for contender in options.contenders:
            arguments = contender, options.env, folder, options.seconds
            timed = call(f"{__spec__.name}:time_in_python", *arguments, peer=contender == "sb3")
            times[IN_PYTHON[contender]] = timed.result
    print_head("Runtime", "Microseconds", "Over C's")
    for label, time in times.items():
        print_row(label, f"{time:.2f}", f"{time / times['C, -O2']:.1f}")


if __name__ == "__main__":
    main()
