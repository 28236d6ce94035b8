"""What Elevon cannot train or store is named before anything is trained or written."""

import equinox as eqx
import jax
import jax.numpy as jnp
import keras
import numpy as np
import pytest
from jax.tree_util import Partial
from modules.samples import in_flax, linear
from sample_envs import Point, train

import elevon


def returning(module):
    return lambda *arguments: module()


def after_linear(function):
    return lambda *arguments: Partial(lambda first, x: function(first(x)), linear(*arguments))


def state_value():
    return keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])


def long_loop(x):
    return jax.lax.fori_loop(0, 10**9, lambda _, x: jnp.sin(x), x)


REFUSED = {
    "equinox dropout": ("actor", returning(lambda: eqx.nn.Sequential([eqx.nn.Dropout(0.1)])), "has Dropout"),
    "flax dropout": ("actor", in_flax("dropout"), "random numbers.*Dropout"),
    "keras dropout": ("actor", returning(lambda: keras.layers.Dropout(0.1)), "random numbers, as dropout does"),
    "equinox batch norm": ("actor", returning(lambda: eqx.nn.BatchNorm(2, "batch", mode="ema")), "has a BatchNorm"),
    "batch norm in an encoder": ("encoder", in_flax("norm"), "batch norm.*mean"),
    "flax inside a pytree": (
        "actor",
        returning(lambda: Partial(lambda net, x: net(x), in_flax("norm")())),
        "BatchNorm",
    ),
    "linen": ("actor", in_flax("in_linen"), r"Partial\(module.apply, variables\)"),
    "linen's statistics": ("actor", returning(lambda: Partial(max, {"batch_stats": np.ones(2)})), "batch_stats"),
    "keras without the action": ("critic", returning(state_value), "one input, but needs two"),
    "no module": ("critic", returning(dict), "gave a dict"),
    "too many outputs": ("actor", lambda n, m, key: linear(n, 5, key), r"shape \(5,\) for each.*shape \(2,\)"),
    "a scalar": ("critic", returning(lambda: jnp.dot), r"shape \(\) for each.*shape \(1,\)"),
    "a matrix of features": ("encoder", returning(lambda: jnp.diag), r"shape \(2, 2\).*one vector"),
    "a pair": ("actor", after_linear(lambda x: (x, x)), "gives a tuple"),
    "sorting": ("actor", after_linear(jnp.sort), r"uses sort, at .*test_refusals.py:\d+"),
    "a computed index": ("actor", after_linear(lambda x: x[(x > 0) * 1]), "gather with a computed index"),
    "half floats": ("actor", after_linear(lambda x: x.astype(jnp.bfloat16) + x), "conversion to bfloat16"),
    "a long loop": ("actor", after_linear(long_loop), "more than 9,999 operations"),
    "mixing samples": ("encoder", in_flax("centring"), "within a batch"),
}


@pytest.mark.filterwarnings("ignore:Your .* has no weights")
@pytest.mark.parametrize("name", REFUSED)
def test_a_module_is_refused_by_name_at_the_start(name, tmp_path):
    part, factory, message = REFUSED[name]
    with pytest.raises(elevon.ElevonError, match=message):
        train(Point, steps=1, out=tmp_path, networks=elevon.Networks(**{part: factory}))
    assert not any(tmp_path.iterdir())


def test_ppo_takes_a_keras_critic_of_the_state_alone_and_refuses_batch_norm():
    run = train(Point, "ppo", steps=1, networks=elevon.Networks(critic=returning(state_value)))
    assert run.value([0, 0]) != run.value([0.5, 0])
    with pytest.raises(elevon.ElevonError, match="batch norm"):
        train(Point, "ppo", steps=1, networks=elevon.Networks(actor=in_flax("norm")))


@pytest.mark.parametrize(
    ("networks", "message"),
    [
        (elevon.Networks(actor=lambda *sizes: linear(*sizes).__call__), "no weights that Elevon can find"),
        (elevon.Networks(critic=lambda *sizes: linear(*sizes[:-1], jax.random.key(0))), "critics all start alike"),
        (elevon.Networks(actor=returning(lambda: keras.layers.Dense(2, kernel_regularizer="l2"))), "regularizers"),
    ],
)
def test_what_would_silently_not_be_learnt_is_warned_of(networks, message):
    with pytest.warns(elevon.ElevonWarning, match=message):
        train(Point, steps=1, critics=2, networks=networks)


def test_an_error_in_the_users_code_keeps_its_traceback_and_says_what_was_called():
    with pytest.raises(TypeError, match=r"calling actor\(inputs, outputs, key\)"):
        train(Point, steps=1, networks=elevon.Networks(actor=lambda key: None))
