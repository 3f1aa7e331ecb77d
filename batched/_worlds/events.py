"""Callbacks on the host for what happened inside a step."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jointwise._checks import suggestion
from jointwise._model import Joint, name_of

from .worlds import Worlds, on_this_host, require_concrete

_EVENTS = ("break",)
Listener = Callable[[Any, str], object]


@dataclass(frozen=True, eq=False)
class _Subscription:
    event: str
    listener: Listener
    joint: str | None
    once: bool


class Events:
    """Turns `just_broke` into calls of `listener(world, joint)`: the world's number, and the joint's name."""

    def __init__(self) -> None:
        self._subscriptions: list[_Subscription] = []

    def on(self, event: str, listener: Listener, joint: str | Joint | None = None) -> None:
        """Call the listener at every "break", of one joint or of any."""
        self._subscribe(event, listener, joint, once=False)

    def once(self, event: str, listener: Listener, joint: str | Joint | None = None) -> None:
        """Call the listener at the first such event alone, in whichever world."""
        self._subscribe(event, listener, joint, once=True)

    def off(self, event: str, listener: Listener | None = None, joint: str | Joint | None = None) -> None:
        """Remove a listener, or all of the event's. With a `joint`, only those that were added for that joint."""
        name = _checked(event, joint)
        self._subscriptions = [
            one
            for one in self._subscriptions
            if not (one.event == event and listener in (None, one.listener) and name in (None, one.joint))
        ]

    def has(self, event: str, joint: str | Joint | None = None) -> bool:
        """Whether anyone listens to the event, or would hear it from this joint."""
        name = _checked(event, joint)
        return any(one.event == event and (name is None or one.joint in (None, name)) for one in self._subscriptions)

    def dispatch(self, worlds: Worlds) -> int:
        """Report the breaks of the last `step` or `rollout`, by world and then by joint. Returns how many there were.

        Call it once after each. Listeners are called in the order in which they were added.
        """
        joints = require_concrete(worlds, "dispatch", "worlds.joints.just_broke").joints
        for one in self._subscriptions:
            if one.joint is not None:
                joints.index(one.joint)  # A misspelt name must not go unheard.
        breaks = np.argwhere(np.atleast_2d(on_this_host(joints.just_broke))).tolist()
        for *world, number in breaks:
            name = joints.names[number]
            for one in list(self._subscriptions):
                if one.joint in (None, name) and one in self._subscriptions:
                    if one.once:
                        self._subscriptions.remove(one)
                    one.listener(world[0] if len(world) == 1 else tuple(world), name)
        return len(breaks)

    def _subscribe(self, event: str, listener: Listener, joint: str | Joint | None, once: bool) -> None:
        name = _checked(event, joint)
        if not callable(listener):
            raise TypeError(f"A listener must be a function of (world, joint), not {listener!r}.")
        self._subscriptions.append(_Subscription(event, listener, name, once))


def _checked(event: str, joint: str | Joint | None) -> str | None:
    """The joint's name, if the event is known."""
    if event not in _EVENTS:
        raise ValueError(f"There is no event {event!r}. {suggestion(event, _EVENTS)}")
    return None if joint is None else name_of(joint, "joints")
