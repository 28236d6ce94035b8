import jax
import pytest


@pytest.fixture(autouse=True)
def _as_users_have_jax():
    with jax.numpy_rank_promotion("allow"):  # Keras relies on it
        yield
