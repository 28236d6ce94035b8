"""Whether a policy, or a stored run, may drive an env."""

from elevon.envs.pools import Pool
from elevon.errors import EnvError
from elevon.policy.spec import PolicySpec
from elevon.spaces.observations import read_space


def check_fit(spec: PolicySpec, pool: Pool, subject: str = "The policy") -> None:
    """Refuse an env with other spaces, and protect one with narrower action bounds."""
    description = pool.description
    if cause := spec.mismatch(read_space(description.observation_space), description.action_space):
        raise EnvError(f"{subject} does not fit this env: {cause}.")
    pool.protect_from(spec.bounds)
