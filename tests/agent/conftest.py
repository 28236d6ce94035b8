import jax
import pytest


@pytest.fixture
def compilations():
    """Grows with each program that JAX prepares for its compiler, whether or not that is cached."""
    events = []

    def listen(event, duration, **details):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)
