"""What the two ways of writing a driver's launch share: its form, and the user's pinned arguments."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cuda_refactor.analysis.shared.shared_memory import shared_variables
from cuda_refactor.model.code import Function, Kind, Node
from cuda_refactor.model.types import Storage, Type, TypeKind
from cuda_refactor.program.launches import BLOCK, BYTES, GRID, LaunchInstance
from cuda_refactor.program.program import Program
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.source import Span

from .launch_text import INPUTS, quoted

SHAPE = {"grid": GRID, "block": BLOCK, "shared": BYTES}


@dataclass(frozen=True)
class Side:
    """A kernel in one version of the program."""

    program: Program
    kernel: Function
    launch: LaunchInstance | None = None
    calls: Sequence[Node] = ()
    """Those that lead to the launch's function, innermost first."""


@dataclass
class Launcher:
    home: Function
    """The function whose file and namespace it shares."""
    before: list[str]
    after: list[str]
    copied: list[Span] = field(default_factory=list)
    """The patched host code that it stands for."""
    doubts: list[str] = field(default_factory=list)


def pins_of(side: Side) -> Mapping[str, object]:
    pins = side.program.settings.verify.arguments.get(side.kernel.name, {})
    known = [*(parameter.name for parameter in side.kernel.parameters), *SHAPE]
    for name in pins.keys() - set(known):
        raise UserError(f"`verify.arguments.{side.kernel.name}` pins `{name}`; the choices are {', '.join(known)}")
    return pins


def pin_texts(side: Side) -> dict[str, str]:
    """The cases go through every combination of the listed values."""
    texts, stride = {}, 1
    for name, pin in pins_of(side).items():
        if not isinstance(pin, dict):
            *others, last = (_pin_text(name, value) for value in (pin if isinstance(pin, list) else [pin]))
            count = len(others) + 1
            tests = [f"{INPUTS}.round / {stride} % {count} == {at} ? {text} : " for at, text in enumerate(others)]
            texts[name], stride = f"({''.join(tests)}{last})", stride * count
    return texts


def _pin_text(name: str, value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value).encode().decode("latin-1")
    return f"dim3({text})" if name in ("grid", "block") else f"({text})"


def axes_of(side: Side) -> int:
    """A kernel that never looks at y would only repeat its work in a 2-D block."""
    names = {node.name for each in side.program.reach(side.kernel).functions for node in each.root.find(Kind.BUILTIN)}
    return 3 if "threadIdx.z" in names else 2 if "threadIdx.y" in names else 1


def dynamic_shared_uses(side: Side) -> list[str]:
    """Those of the user's code. The support header checks its own against the launch's bytes."""
    variables = shared_variables(side.program, side.kernel, Storage.DYNAMIC_SHARED)
    own = [
        (function, each) for function, each in variables if not function.qualified_name.startswith("cuda_refactor::")
    ]
    return [
        text for function, each in own for text in (each.name, *(use.parent.text for use in function.mentions(each)))
    ]


def noted(name: str, type_: Type, text: str) -> list[str]:
    """Says in the report what a parameter was, and keeps the buffers' indices below it."""
    return (
        [f"{INPUTS}.argument({quoted(name)}, ({type_.canonical})({text}));"] if type_.kind is TypeKind.INTEGER else []
    )
