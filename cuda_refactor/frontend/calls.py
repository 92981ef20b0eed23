"""Tells apart what Clang lists as calls: functions, methods, constructors, operators and launches."""

from clang.cindex import CursorKind

from cuda_refactor.model.code import Kind
from cuda_refactor.model.types import Callee, TypeKind

from .cursors import Cursor
from .drafts import Draft
from .reading import Parts, Reader, code_in

_NEVER_BUILT_IN = ("()", "[]", "->", "->*", "<=>")
_PUSH_CONFIGURATION = ("__cudaPushCallConfiguration", "cudaConfigureCall", "cudaLaunchDevice")


def _starts_later(part: Cursor, whole: Cursor) -> bool:
    return bool(part.extent.start != whole.extent.start)


class Calls:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.entities, self.tokens = reader.entities, reader.tokens

    def is_omitted(self, cursor: Cursor) -> bool:
        """A default argument."""
        return cursor.kind == CursorKind.UNEXPOSED_EXPR and not self.entities.extent(cursor).path

    def is_broken(self, first: Cursor, draft: Draft) -> bool:
        """A call with an error in it, which Clang keeps as a bare list of its parts."""
        end = self.entities.extent(first).end
        is_call = self.tokens.at(end).text in ("(", "<<<", "<<", "<") and end < draft.span.end
        return is_call and self.reader.callee(self.reader.unwrap(first)) is not None

    def lower(self, cursor: Cursor, parts: list[Cursor], draft: Draft) -> Parts:
        draft.kind = Kind.CALL
        target = cursor.referenced if cursor.kind == CursorKind.CALL_EXPR else None
        # For `Functor()(x)` in a template, Clang refers to the constructor of what is called.
        if target is not None and target.kind == CursorKind.CONSTRUCTOR and not self._calls_an_object(parts, draft):
            draft.kind, draft.callee = Kind.CONSTRUCT, self.entities.callee(target)
            return [*parts]
        heads = [self.reader.unwrap(part) for part in parts[:2]]
        for position, head in enumerate(heads):
            callee = self.reader.callee(head) if head.kind == CursorKind.DECL_REF_EXPR else None
            if callee and callee.name.startswith("operator") and not callee.name.isidentifier():
                return self._operator(callee, parts[:position] + parts[position + 1 :], draft)
        first = next(iter(cursor.children), None)
        if not parts or (first is not None and first.kind in (CursorKind.TYPE_REF, CursorKind.TEMPLATE_REF)):
            draft.kind = Kind.CAST if len(parts) == 1 and draft.type.kind is TypeKind.PARAMETER else Kind.CONSTRUCT
            return [*parts]
        if target is None and len(parts) == 1 and draft.type.is_arithmetic and _starts_later(parts[0], cursor):
            draft.kind = Kind.CAST  # a template's `float(x)`, where the type has no cursor
            return [*parts]
        head = heads[0]
        draft.callee, draft.spelled_at = self.reader.callee(head), self.entities.spelled_at(head)
        if len(heads) > 1 and heads[1].kind == CursorKind.CALL_EXPR and heads[1].spelling in _PUSH_CONFIGURATION:
            configuration = self._configuration(heads[1])
            draft.kind, draft.op = Kind.LAUNCH, str(len(configuration))
            draft.name = draft.callee.name if draft.callee else ""
            return [*configuration, *parts[2:], *([] if draft.callee else parts[:1])]
        if head.kind == CursorKind.MEMBER_REF_EXPR and (draft.callee or head.referenced is None):
            draft.callee = draft.callee or Callee(self.reader.member_name(head), is_method=True)
            draft.name = draft.callee.name
            if not draft.callee.is_method:
                return [*parts[1:]]
            base = code_in(head)
            draft.op = self.reader.access_operator(head, base[0]) if base else "->"
            return [base[0] if base else Kind.THIS, *parts[1:]]
        if draft.callee is None:
            draft.op = "()"
            return [*parts]
        draft.name = draft.callee.name
        return [*parts[1:]]

    def _calls_an_object(self, parts: list[Cursor], draft: Draft) -> bool:
        is_dependent = draft.type.kind is TypeKind.UNKNOWN and bool(parts)
        return is_dependent and self.entities.extent(parts[0]).start == draft.span.start

    def _configuration(self, push: Cursor) -> list[Cursor]:
        """In a lambda or on the device, Clang pads what is written with zeroes that it places at the `<<<`."""
        parts = [part for part in code_in(push)[1:] if not self.is_omitted(part)]
        if push.spelling != "cudaLaunchDevice":
            return parts
        start = self.entities.spelled_at(self.reader.unwrap(parts[0]))
        return parts[2:4] + [part for part in parts[4:] if self.entities.spelled_at(self.reader.unwrap(part)) != start]

    def _operator(self, callee: Callee, operands: list[Cursor], draft: Draft) -> Parts:
        symbol = callee.name.removeprefix("operator").strip()
        if callee.is_implicit and symbol == "=":
            draft.kind, draft.op = Kind.ASSIGN, "="
        elif draft.type.kind is TypeKind.UNKNOWN and symbol not in _NEVER_BUILT_IN and self._is_generic(operands):
            # In a template, Clang makes every operator a call once any overload of it is declared.
            assigns = symbol.endswith("=") and symbol not in ("==", "!=", "<=", ">=")
            if symbol in ("++", "--"):
                draft.kind, draft.op = Kind.UNARY, ("post" if len(operands) == 2 else "") + symbol
                return [operands[0]]
            draft.kind = Kind.UNARY if len(operands) == 1 else Kind.ASSIGN if assigns else Kind.BINARY
            draft.op = symbol
        else:
            draft.callee, draft.name, draft.op = callee, callee.name, "." if callee.is_method else ""
        return [*operands]

    def _is_generic(self, operands: list[Cursor]) -> bool:
        return all(self.entities.types.lower(operand.type).kind is not TypeKind.RECORD for operand in operands)
