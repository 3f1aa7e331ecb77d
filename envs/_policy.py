"""A trained policy, in JAX and as an ONNX file."""

import json
import os
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ._checkpoints import layers_in, read
from ._episodes import from_unit_range
from ._networks import forward, joined


class Policy:
    """From observations, one or a batch, to the most likely actions, in the task's own range as Gymnasium takes them.

    It needs only JAX, and works inside `jit`. Of a dict, it reads the parts that are not privileged.
    """

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self._arrays, self._act = arrays, jax.jit(self._forward)
        parts = {name: tuple(shape.tolist()) for name, shape in sorted(layers_in(arrays, "observation").items())}
        self._parts = parts or {"": arrays["normalizer/mean"].shape}

    def __call__(self, observation: Any) -> Array:
        for name, shape in self._parts.items():
            if name and name not in (observation if isinstance(observation, dict) else ()):
                raise ValueError(f"The policy takes a dict with the parts {', '.join(map(repr, self._parts))}.")
            if (given := np.shape(observation[name] if name else observation))[-len(shape) :] != shape:
                size, part = " x ".join(map(str, shape)), name and f" as {name!r}"
                raise ValueError(f"The policy takes observations of {size} numbers{part}, not shape {given}.")
        return self._act(observation)

    def to_onnx(self, path: str | os.PathLike) -> None:
        """Write it with its normaliser. The input `observation` is (batch, n), and the output is `action`.

        The parts of a dict are flat and side by side in the order of their names, which the file's metadata lists.
        """
        import onnx
        from onnx import helper

        arrays, layers = self._arrays, layers_in(self._arrays, "policy")
        low, high = arrays["action_range"].T
        nodes: list[Any] = []
        constants: list[Any] = []

        def apply(operation: str, *inputs: Any, output: str | None = None) -> str:
            names = [x if isinstance(x, str) else f"constant_{len(nodes)}_{i}" for i, x in enumerate(inputs)]
            for name, x in zip(names, inputs, strict=True):
                if not isinstance(x, str):
                    constants.append(onnx.numpy_helper.from_array(np.asarray(x, np.float32), name))
            nodes.append(helper.make_node(operation, names, [output or f"value_{len(nodes)}"]))
            return nodes[-1].output[0]

        x = apply("Div", apply("Sub", "observation", arrays["normalizer/mean"]), arrays["normalizer/std"])
        for i in range(count := len(layers) // 2):
            kept = slice(len(low) if i == count - 1 else None)  # The last layer also gives the deviations.
            x = apply("Mul", x, apply("Sigmoid", x)) if i else x
            x = apply("Gemm", x, layers[f"hidden_{i}/kernel"][:, kept], layers[f"hidden_{i}/bias"][kept])
        apply("Add", apply("Mul", apply("Tanh", x), (high - low) / 2), (high + low) / 2, output="action")
        sizes = {"observation": len(arrays["normalizer/mean"]), "action": len(low)}
        ends = [
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", n])] for name, n in sizes.items()
        ]
        graph = helper.make_graph(nodes, "policy", ends[0], ends[1], constants)
        model = helper.make_model_gen_version(
            graph, producer_name="jointwise", opset_imports=[helper.make_opsetid("", 13)]
        )
        helper.set_model_props(model, {"observation": json.dumps(self._parts)})
        Path(path).expanduser().write_bytes(model.SerializeToString())

    def _forward(self, observation: Any) -> Array:
        arrays = self._arrays
        x = (joined(self._parts, observation) - arrays["normalizer/mean"]) / arrays["normalizer/std"]
        mean = forward(layers_in(arrays, "policy"), x)[..., : len(arrays["action_range"])]
        return from_unit_range(jnp.tanh(mean), arrays["action_range"])


def load_policy(path: str | os.PathLike) -> Policy:
    """From the folder that `jointwise train` wrote, or the checkpoint in it."""
    return Policy(read(path).arrays)
