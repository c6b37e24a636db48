"""What a control too many costs, and what a control too few does: a simulation beside the formulas.

Usage: python examples/misspecification.py [PICTURE]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import fwl

ROWS, DRAWS = 100, 1000
SPREAD_OF_Z, EFFECT_OF_Z = 2.0, 0.5
CORRELATIONS = np.array([-0.9, -0.75, -0.5, -0.25, 0.0, 0.25, 0.5, 0.75, 0.9])

rng = np.random.default_rng(0)
# Two centred, uncorrelated columns of variance one, so that each design has exactly the correlation asked for.
noise = rng.normal(size=(ROWS, 2))
x, other = np.linalg.qr(noise - noise.mean(axis=0))[0].T * np.sqrt(ROWS)


def slopes(z, effect_of_z):
    """The coefficient of x without z and with it, in each of many draws of y = x + effect_of_z z + noise."""
    draws = [{"x": x, "z": z, "y": x + effect_of_z * z + rng.normal(size=ROWS)} for _ in range(DRAWS)]
    biases = [fwl.regress("y ~ x + z", data).omitted_bias("x", omit="z") for data in draws]
    return np.array([[bias.short, bias.long] for bias in biases]).T


inflations, biases = [], []
print("corr(x, z)  variance ratio  1/(1 - corr²)    bias  effect * cov/var")
for correlation in CORRELATIONS:
    z = SPREAD_OF_Z * (correlation * x + np.sqrt(1 - correlation**2) * other)
    short, long = slopes(z, effect_of_z=0.0)
    inflations.append(long.var() / short.var())
    biases.append(slopes(z, EFFECT_OF_Z)[0].mean() - 1)
    formulas = 1 / (1 - correlation**2), EFFECT_OF_Z * SPREAD_OF_Z * correlation
    print(f"{correlation:10.2f}  {inflations[-1]:14.3f}  {formulas[0]:13.3f}  {biases[-1]:6.3f}  {formulas[1]:16.3f}")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
grid = np.linspace(-0.91, 0.91, 200)
left.plot(grid, 1 / (1 - grid**2), color="#1f6fb2", label="1 / (1 - corr²)")
left.set_title("A needless z is included: lost efficiency", loc="left")
left.set_ylabel("variance with z / variance without")
right.plot(grid, EFFECT_OF_Z * SPREAD_OF_Z * grid, color="#1f6fb2", label="effect of z times cov(x, z) / var(x)")
right.plot(grid, EFFECT_OF_Z * grid, color="#d4591c", ls="--", label="effect of z times corr(x, z): wrong")
right.set_title("A needed z is left out: bias", loc="left")
right.set_ylabel("bias in the coefficient of x")
for ax, simulated in ((left, inflations), (right, biases)):
    ax.plot(CORRELATIONS, simulated, "o", color="#1f2933", label=f"{DRAWS:,} simulated fits")
    ax.set_xlabel("corr(x, z)")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
figure.savefig(sys.argv[1] if sys.argv[1:] else "misspecification.png", dpi=110)
