"""What may drive a body: a kinematic controller, a character or a car. Each has its body's name."""

from collections.abc import Callable
from typing import Any, Self

from jointwise._motion import checked_function

from .items import Item


class Controller(Item):
    """It moves a kinematic body by commands. `Scene.add_controller` makes one."""

    _group = "controllers"

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._functions: tuple[Callable, ...] = ()

    @property
    def functions(self) -> tuple[Callable, ...]:
        """Those that its `Parametric` paths may use."""
        return self._functions

    def set(self, **properties: Any) -> Self:
        given = properties.pop("functions", None)
        given = self._functions if given is None else given if isinstance(given, list | tuple) else [given]
        functions = tuple(checked_function(str(self), function) for function in given)
        super().set(**properties)
        self._functions = functions
        return self

    def __deepcopy__(self, memo: Any) -> "Controller":
        """A copy follows the same functions, which are told apart by identity."""
        return Controller(self.name).set(functions=self._functions, **self._values)


class Character(Item):
    """It keeps a body upright, and makes it walk and jump. `Scene.add_character` makes one."""

    _group = "characters"


class Car(Item):
    """Four sprung wheels, an engine and brakes for a body. `Scene.add_car` makes one."""

    _group = "cars"
