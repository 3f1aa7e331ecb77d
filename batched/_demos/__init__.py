"""The scenes of `jointwise demo`."""

from . import games, ragdolls, rigs

DEMOS = {demo.name: demo for demo in (*rigs.DEMOS, ragdolls.DEMO, *games.DEMOS)}
