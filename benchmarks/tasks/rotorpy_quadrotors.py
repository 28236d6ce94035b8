"""RotorPy's batch of quadrotors, which has no registered id."""


def make():
    import torch
    from rotorpy.learning.quadrotor_environments import make_default_vec_env
    from rotorpy.vehicles.crazyflie_params import quad_params

    return make_default_vec_env(4, quad_params, "cmd_ctbr", torch.device("cpu"))
