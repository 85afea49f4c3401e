import numpy as np
from numpy.testing import assert_allclose

from skgated._training.optimizers import Adam, Momentum, TrainingState

DECAY, RATE, MOMENTUM = 0.2, 0.05, 0.8


def follow(optimizer, start, gradients):
    slots = {slot: {"w": np.zeros_like(start)} for slot in optimizer.slots}
    state = TrainingState({"w": start.copy()}, seed=0, slots=slots)
    for gradient in gradients:
        state.step += 1
        optimizer.update(state, "w", gradient.copy(), DECAY, RATE)
    return state.weights["w"]


def test_adam_follows_kingma_and_ba(rng):
    w, *gradients = rng.normal(size=(20, 3, 2))
    result = follow(Adam(MOMENTUM), w, gradients)
    m = v = 0
    for t, gradient in enumerate(gradients, start=1):
        g = gradient + DECAY * w
        m = MOMENTUM * m + (1 - MOMENTUM) * g
        v = Adam.beta_2 * v + (1 - Adam.beta_2) * g**2
        rate = RATE * np.sqrt(1 - Adam.beta_2**t) / (1 - MOMENTUM**t)
        w = w - rate * m / (np.sqrt(v) + Adam.epsilon)
    assert_allclose(result, w, rtol=1e-12)


def test_momentum_follows_the_heavy_ball(rng):
    w, *gradients = rng.normal(size=(20, 3, 2))
    result = follow(Momentum(MOMENTUM), w, gradients)
    previous = w
    for gradient in gradients:
        w, previous = w - RATE * (gradient + DECAY * w) + MOMENTUM * (w - previous), w
    assert_allclose(result, w, rtol=1e-12)
