"""How does a firm's investment move with its market value, net of its capital, the firm and the year?"""

from pathlib import Path

import pandas as pd

import fwl

data = pd.read_csv(Path(__file__).with_name("grunfeld.csv"))

fit = fwl.regress("invest ~ value | firm + year", data, controls="capital", cluster="firm")
print(fit)

# The theorem: take the controls and effects out of both sides, and the simple slope is that same coefficient.
net = fwl.residualize(data, ["invest", "value"], controls="capital", absorb="firm + year")
print(f"\nSlope between the residuals: {net.value @ net.invest / (net.value @ net.value):.6f}")
print(f"Coefficient of the full fit: {fit.coef()['value']:.6f}")
