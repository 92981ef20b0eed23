"""Prints IR for tests and for debugging."""

from cuda_refactor.model.types import Callee, ImplicitCall, Type, Variable
from cuda_refactor.project.source import Span

from .body import Body
from .instructions import TERMINATORS, Declare, Global, Instruction, Local, Operand, Store

_NOT_SHOWN = ("origin", "block", "index", "type", "slot")


def printed(body: Body) -> str:
    """Blocks that cannot be reached are left out, and the address of a variable is shown where it is used."""
    lines = [f"function {body.function.qualified_name}"]
    for block in sorted(body.dominators.order, key=lambda block: block.instructions[0].index):
        lines.append(f"b{block.number}:" + "  ; lambda" * bool(block.closure))
        for instruction in block.instructions:
            if not isinstance(instruction, Local | Global):
                targets = [f"b{each.number}" for each in block.successors if instruction is block.instructions[-1]]
                lines.append(f"  {_line(instruction, targets)}")
    return "\n".join(lines) + "\n"


def _line(instruction: Instruction, targets: list[str]) -> str:
    parts = [_part(name, value) for name, value in vars(instruction).items() if name not in _NOT_SHOWN]
    text = f"{type(instruction).__name__.lower()} {', '.join(filter(None, [*parts, *targets]))}".rstrip()
    return text if isinstance(instruction, (Store, Declare, *TERMINATORS)) else f"%{instruction.index} = {text}"


def _part(name: str, value: object) -> str:
    match value:
        case Local(slot, variable) | Global(slot, variable):
            return f"&{variable.name}" if variable else f"&temporary{slot}"
        case Instruction():
            return f"%{value.index}"
        case Operand():
            return ("this " if name == "receiver" else "ref " * value.is_address) + _part("", value.value)
        case Callee() | Variable():
            return value.name
        case Type():
            return value.spelling
        case ImplicitCall():
            return f"implicit {value.role.name.lower()}"
        case bool():
            is_usual = value == (name in ("is_exact", "is_positional"))
            return "" if is_usual else name if value else f"not {name}"
        case 0 if name == "alignment":
            return ""
        case None | Span():
            return ""
        case tuple():
            return ", ".join(_part("", each) for each in value)
        case _:
            return str(value)
