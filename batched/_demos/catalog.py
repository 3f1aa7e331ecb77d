"""The demos by name."""

from . import fits, games, ragdolls, rigs

DEMOS = {demo.name: demo for demo in (*rigs.DEMOS, ragdolls.DEMO, *games.DEMOS)}
FITS = {fit.name: fit for fit in fits.FITS}
