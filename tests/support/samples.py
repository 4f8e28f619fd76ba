"""Simulated scored rows."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

CLASSES = {"a": "pa", "b": "pb", "c": "pc"}


def binary(seed, rows=400, digits=None):
    rng = np.random.default_rng(seed)
    p = expit(rng.normal(-0.7, 1.2, rows))
    frame = pd.DataFrame(
        {"p": p if digits is None else p.round(digits).clip(0.01, 0.99), "y": (rng.random(rows) < p**0.8) * 1}
    )
    return frame.assign(
        w=rng.uniform(0.2, 3, rows),
        g=rng.choice(list("abc"), rows),
        amount=rng.gamma(2, 50, rows),
        x=rng.normal(size=rows),
    )


def multiclass(seed, rows=500):
    rng = np.random.default_rng(seed)
    label = rng.choice(3, rows, p=[0.5, 0.3, 0.2])
    scores = softmax(rng.normal(size=(rows, 3)) + 1.2 * np.eye(3)[label], axis=1)
    return pd.DataFrame(scores, columns=list(CLASSES.values())).assign(
        y=np.array(list(CLASSES))[label], w=rng.uniform(0.2, 3, rows), g=rng.choice(["u", "v"], rows)
    )


FEATURES = ["a", "b", "noise", "g"]


def draw(seed, rows=20_000, move_a=0.0, odds=1.0):
    """`move_a` is covariate shift; `odds` draws events that many times as often, which is prior shift."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal([move_a, 0, 0], 1, (rows * 4, 3)), columns=FEATURES[:3]).assign(
        g=rng.choice(list("uvw"), rows * 4)
    )
    frame["p"] = expit(-2 + 1.3 * frame.a - frame.b)
    frame["y"] = (rng.random(len(frame)) < frame.p) * 1
    return frame[rng.random(len(frame)) * max(odds, 1) < np.where(frame.y, odds, 1)].head(rows).reset_index(drop=True)


REFERENCE = draw(0)
