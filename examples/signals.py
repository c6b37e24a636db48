"""Screen four signals on a SYNTHETIC equity panel: no real price or company is in it.

`value` truly predicts returns. `sector_bet` only favours sectors that do well, `size_echo` only repeats the size style,
and `noise` is nothing. Run it to see which survive; give it a file name to save the panel for the command line.
"""

import sys

import numpy as np
import pandas as pd

import fwl

SIGNALS = ["sig_value", "sig_sector_bet", "sig_size_echo", "sig_noise"]


def synthetic_panel(days: int = 500, stocks: int = 300, seed: int = 0) -> pd.DataFrame:
    """A row per stock and day. `ret` is the next day's return in percent, and `ret_21d` the sum of the next 21."""
    rng, span = np.random.default_rng(seed), days + 20

    def persistent() -> np.ndarray:
        values = rng.normal(size=(span, stocks))
        for day in range(1, span):
            values[day] = 0.98 * values[day - 1] + 0.2 * values[day]
        return values

    sectors = np.array(["energy", "banks", "utilities", "retail", "industry", "health", "software", "chips"])
    sector, tilt = rng.integers(0, len(sectors), stocks), np.linspace(-1, 1, len(sectors))
    size, beta, value = persistent(), 1 + 0.3 * persistent(), persistent()
    market, sector_returns = rng.normal(0.03, 1, (span, 1)), rng.normal(0.1 * tilt, 0.4, (span, len(sectors)))
    ret = beta * market + sector_returns[:, sector] - 0.05 * size + 0.03 * value + rng.normal(0, 1.5, (span, stocks))
    columns = {
        "size": size,
        "beta": beta,
        "market": np.broadcast_to(market, ret.shape),
        "ret": ret,
        "ret_21d": np.lib.stride_tricks.sliding_window_view(ret, 21, axis=0).sum(axis=2),
        "sig_value": value,
        "sig_sector_bet": tilt[sector] + 0.3 * persistent(),
        "sig_size_echo": -size + 0.3 * persistent(),
        "sig_noise": persistent(),
    }
    panel = pd.DataFrame(
        {
            "date": pd.bdate_range("2021-01-04", periods=days).repeat(stocks),
            "stock": np.tile([f"S{i:03}" for i in range(stocks)], days),
            "sector": np.tile(sectors[sector], days),
        }
        | {name: values[:days].ravel() for name, values in columns.items()}
    )
    panel[SIGNALS] = panel[SIGNALS].mask(rng.random((len(panel), len(SIGNALS))) < 0.05)  # each has its own gaps
    return panel


if __name__ == "__main__":
    panel = synthetic_panel()
    shown = ["term", "estimate", "statistic", "q_value", "ic", "surviving_share"]
    print("Each signal on its own:")
    print(fwl.screen(panel, "ret", SIGNALS, by="date")[shown].round(4).to_string(index=False))
    print("\nNet of sector, size and beta:")
    neutral = fwl.screen(panel, "ret", SIGNALS, controls="size + beta", absorb="sector", by="date")
    print(neutral[shown].round(4).to_string(index=False))
    print()
    print(fwl.fama_macbeth("ret ~ sig_value + sig_sector_bet | sector", panel, time="date", controls="size + beta"))
    if sys.argv[1:]:
        with open(sys.argv[1], "x", newline="") as file:
            panel.to_csv(file, index=False)
