"""Scenes for reinforcement learning."""

from jointwise import Scene, model_path

__all__ = ["gymnasium_scene"]


def gymnasium_scene(name: str) -> Scene:
    """The scene of one of Gymnasium's MuJoCo models, such as "ant", loaded from the installed package."""
    return Scene.from_file(model_path(name))
