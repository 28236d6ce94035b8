"""Which of a run's policies `export` ships."""

import pytest
from gymnasium import spaces

import elevon
from elevon.cli import main
from elevon.policy import save_policy

VECTOR = spaces.Box(-1, 1, (3,))


@pytest.fixture(scope="module")
def policies():
    return {name: elevon.Agent(VECTOR, VECTOR, seed=seed).policy for seed, name in enumerate(["policy", "best"])}


def write_run(folder, policies, scores, spread=0, *, is_scored):
    save_policy(policies["best"], folder / "best.safetensors", max(scores))
    save_policy(policies["policy"], folder / "policy.safetensors", scores[-1] if is_scored else None)
    rows = [f"{step},{score},{spread}\n{step},,\n" for step, score in enumerate(scores)]
    (folder / "metrics.csv").write_text("steps,eval_return,eval_std\n" + "".join(rows))


def source(policy, folder, **options):
    return elevon.export(policy, folder / "p.c", check=False, **options).files[0].read_text()


@pytest.mark.parametrize("is_scored", [True, False])
def test_a_latest_policy_that_is_clearly_worse_waits_for_a_choice(is_scored, policies, tmp_path):
    write_run(tmp_path, policies, [20, 1000, 263], is_scored=is_scored)
    with pytest.raises(elevon.ElevonError, match=r"263.0 at its latest evaluation, and 1000.0"):
        source(tmp_path, tmp_path)
    command = ["export", str(tmp_path), "--out", str(tmp_path / "p.c"), "--no-check"]
    assert main(command) != 0
    assert not (tmp_path / "p.c").exists()
    for flag, best, name in (("--best", True, "best"), ("--latest", False, "policy")):
        assert main([*command, flag]) == 0
        assert (
            (tmp_path / "p.c").read_text() == source(policies[name], tmp_path) == source(tmp_path, tmp_path, best=best)
        )


@pytest.mark.parametrize(("scores", "spread"), [([-1200, -145, -190], 0), ([-900, -1, -3], 0), ([10, 8], 6), ([5], 0)])
def test_one_that_is_about_as_good_is_shipped(scores, spread, policies, tmp_path):
    write_run(tmp_path, policies, scores, spread, is_scored=False)
    assert source(tmp_path, tmp_path) == source(policies["policy"], tmp_path)


def test_best_is_not_ignored_where_the_latest_was_named(policies, tmp_path):
    write_run(tmp_path, policies, [2, 1], is_scored=True)
    for latest in (tmp_path / "policy.safetensors", policies["policy"]):
        with pytest.raises(elevon.ElevonError, match="run's folder"):
            source(latest, tmp_path, best=True)
