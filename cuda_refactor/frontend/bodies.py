"""Lowers a function's cursors to its table of nodes, without recursion."""

from dataclasses import replace
from itertools import pairwise

from clang.cindex import CursorKind

from cuda_refactor.model.code import JUMPS, LOOPS, UNKNOWN_FLOW, Function, Kind, Node
from cuda_refactor.model.types import UNKNOWN_TYPE, Field, Type, TypeKind
from cuda_refactor.project.source import Span
from cuda_refactor.project.tokens import Token, TokenKind

from .calls import Calls
from .cursors import Cursor
from .dependent_calls import resolve_dependent_calls
from .drafts import Draft, mark_macro_parts
from .entities import VARIABLE_KINDS, Entities
from .implicit import implicit_calls, indirect_member
from .pragmas import Pragmas, pragmas_before
from .reading import Parts, Reader, code_in

_PLAIN_KINDS = {
    CursorKind.COMPOUND_STMT: Kind.BLOCK,
    CursorKind.DECL_STMT: Kind.DECLARATION,
    CursorKind.WHILE_STMT: Kind.WHILE,
    CursorKind.DO_STMT: Kind.DO,
    CursorKind.CXX_FOR_RANGE_STMT: Kind.RANGE_FOR,
    CursorKind.SWITCH_STMT: Kind.SWITCH,
    CursorKind.CASE_STMT: Kind.CASE,
    CursorKind.DEFAULT_STMT: Kind.CASE,
    CursorKind.LABEL_STMT: Kind.LABEL,
    CursorKind.GOTO_STMT: Kind.GOTO,
    CursorKind.INDIRECT_GOTO_STMT: Kind.GOTO,
    CursorKind.RETURN_STMT: Kind.RETURN,
    CursorKind.BREAK_STMT: Kind.BREAK,
    CursorKind.CONTINUE_STMT: Kind.CONTINUE,
    CursorKind.NULL_STMT: Kind.EMPTY,
    CursorKind.ASM_STMT: Kind.ASM,
    CursorKind.CXX_NULL_PTR_LITERAL_EXPR: Kind.NULL,
    CursorKind.GNU_NULL_EXPR: Kind.NULL,
    CursorKind.CXX_THIS_EXPR: Kind.THIS,
    CursorKind.ARRAY_SUBSCRIPT_EXPR: Kind.INDEX,
    CursorKind.CONDITIONAL_OPERATOR: Kind.CONDITIONAL,
    CursorKind.CXX_NEW_EXPR: Kind.NEW,
    CursorKind.CXX_DELETE_EXPR: Kind.DELETE,
    CursorKind.INIT_LIST_EXPR: Kind.INIT_LIST,
    CursorKind.LAMBDA_EXPR: Kind.LAMBDA,
    CursorKind.CXX_UNARY_EXPR: Kind.SIZEOF,
    CursorKind.INTEGER_LITERAL: Kind.LITERAL,
    CursorKind.FLOATING_LITERAL: Kind.LITERAL,
    CursorKind.CHARACTER_LITERAL: Kind.LITERAL,
    CursorKind.STRING_LITERAL: Kind.LITERAL,
    CursorKind.CXX_BOOL_LITERAL_EXPR: Kind.LITERAL,
    CursorKind.CSTYLE_CAST_EXPR: Kind.CAST,
    CursorKind.CXX_STATIC_CAST_EXPR: Kind.CAST,
    CursorKind.CXX_REINTERPRET_CAST_EXPR: Kind.CAST,
    CursorKind.CXX_CONST_CAST_EXPR: Kind.CAST,
    CursorKind.CXX_FUNCTIONAL_CAST_EXPR: Kind.CAST,
}
_ARITY = {Kind.INDEX: 2, Kind.CONDITIONAL: 3, Kind.WHILE: 2, Kind.DO: 2, Kind.RANGE_FOR: 3, Kind.SWITCH: 2}
_UNARY_OPERATORS = ("post++", "post--", "++", "--", "&", "*", "+", "-", "~", "!")
_BINARY_OPERATORS = (
    "*",
    "/",
    "%",
    "+",
    "-",
    "<<",
    ">>",
    "<",
    ">",
    "<=",
    ">=",
    "==",
    "!=",
    "&",
    "^",
    "|",
    "&&",
    "||",
    ",",
)
_ASSIGNMENTS = ("=", "*=", "/=", "%=", "+=", "-=", "<<=", ">>=", "&=", "^=", "|=")
_RUN_AT_MOST_ONCE = (CursorKind.CXX_TRY_STMT, CursorKind.CXX_CATCH_STMT)
_HOLD_STATEMENTS = (Kind.BLOCK, Kind.IF, Kind.CASE, Kind.LABEL, Kind.OPAQUE, *LOOPS)
_SPECIFIERS = ("extern", "register", "volatile", "__shared__", "__device__")


def lower_body(function: Function, cursor: Cursor, entities: Entities) -> list[Node]:
    drafts = _Lowering(function, entities).run(cursor)
    mark_macro_parts(drafts, function)
    resolve_dependent_calls(drafts, function)
    ends = list(range(1, len(drafts) + 1))
    for index in reversed(range(1, len(drafts))):
        ends[drafts[index].parent] = max(ends[drafts[index].parent], ends[index])
    return [draft.node(function, index, ends[index]) for index, draft in enumerate(drafts)]


class _Lowering:
    def __init__(self, function: Function, entities: Entities) -> None:
        self.function = function
        self.entities = entities
        self.tokens = function.source.tokens
        self.reader = Reader(function, entities)
        self.calls = Calls(self.reader)
        self._inactive = [
            span for span in function.unit.inactive_in(function.source.path) if function.span.covers(span)
        ]

    def run(self, root: Cursor) -> list[Draft]:
        drafts = [Draft(Kind.FUNCTION, self.function.span, self.function.span)]
        drafts[0].implicit = implicit_calls(root, self.entities)
        if self.function.is_special and (owner := root.semantic_parent) is not None:
            drafts[0].type = self.entities.types.lower(owner.type)
        parts = code_in(root)
        parameters = [part for part in parts if part.kind == CursorKind.PARM_DECL]
        others = [part for part in parts if part.kind != CursorKind.PARM_DECL]
        others.sort(key=lambda part: part.kind == CursorKind.COMPOUND_STMT)
        pending: list[tuple[Cursor | Kind, int]] = [(part, 0) for part in reversed(parameters + others)]
        while pending:
            part, parent = pending.pop()
            children: Parts = []
            if isinstance(part, Kind):
                nowhere = Span(self.function.source.path, drafts[parent].span.start, drafts[parent].span.start)
                draft = Draft(part, nowhere, nowhere, exact=False)
            else:
                draft, children = self._lower(part, drafts[parent])
            if not parent and isinstance(part, Cursor):
                draft.initialises = self._member_before(part, root)
            draft.parent = parent
            drafts[parent].children.append(len(drafts))
            pending += [(child, len(drafts)) for child in reversed(children)]
            drafts.append(draft)
        return drafts

    def _member_before(self, value: Cursor, constructor: Cursor) -> Field | None:
        """Clang lists each member just before its initialiser."""
        before = next((left for left, right in pairwise(constructor.children) if right is value), None)
        member = before.referenced if before is not None and before.kind == CursorKind.MEMBER_REF else None
        if member is None:
            return None
        return Field(member.spelling, self.entities.place(member.location)[1], self.entities.types.lower(member.type))

    def _lower(self, wrapped: Cursor, parent: Draft) -> tuple[Draft, Parts]:
        cursor, types = self.reader.unwrap(wrapped), self.entities.types
        kind = cursor.kind
        span = self.entities.extent(cursor)
        outer = span if cursor is wrapped else self.entities.extent(wrapped)
        is_attributed = wrapped.kind == CursorKind.UNEXPOSED_STMT  # also by a macro for `_Pragma("unroll")`
        if outer != span and not (outer.covers(span) and (is_attributed or self.tokens.at(outer.start).text == "(")):
            outer = span
        pragmas = self._pragmas(outer, span, parent)
        draft = Draft(Kind.OPAQUE, span, outer._replace(start=min(outer.start, pragmas.start)), cursor=cursor)
        if span.path != parent.span.path or not self.function.span.covers(span) or span.start > span.end:
            # What Clang implies has no extent, and must not seem to overlap what is written.
            is_implied = not span.path and not code_in(cursor)
            draft.span = draft.outer = parent.span._replace(end=parent.span.start) if is_implied else parent.span
            draft.exact = False
        if cursor.is_expression:
            draft.type, draft.converted = types.lower(cursor.type), types.lower(wrapped.type)
            draft.is_loaded = cursor is not wrapped and self.reader.loads(wrapped, cursor)
        parts = self._describe(cursor, kind, draft)
        if draft.type.kind is TypeKind.ARRAY and _is_pointer(draft):
            draft.type, draft.converted = types.decayed(cursor.type), types.decayed(wrapped.type)
        if len(parts) != _ARITY.get(draft.kind, len(parts)) or (draft.kind is Kind.CAST and len(parts) != 1):
            draft.kind = Kind.OPAQUE
        if parent.kind is Kind.BLOCK and self._continues_inactive_text(draft):
            draft.kind, draft.op, draft.name = Kind.OPAQUE, UNKNOWN_FLOW, "a statement that starts in an #if branch"
        elif not pragmas.is_understood:
            draft.kind, draft.op, draft.name = Kind.OPAQUE, UNKNOWN_FLOW, "a statement under this pragma"
        elif draft.kind is Kind.OPAQUE and _has_statements(cursor, parts):
            draft.op, draft.name = UNKNOWN_FLOW, f"this form of `{self.entities.word_at(cursor)}`"
        draft.implicit = implicit_calls(cursor, self.entities)
        if draft.type.is_integer and draft.value is None and self._may_be_constant(draft):
            draft.value = cursor.evaluate()
        return draft, parts

    def _pragmas(self, outer: Span, span: Span, parent: Draft) -> Pragmas:
        if (
            parent.kind not in _HOLD_STATEMENTS
            or span.start <= parent.span.start
            or not self.function.span.covers(span)
        ):
            return Pragmas(outer.start)
        return pragmas_before(self.function.unit, self.tokens, self.tokens.at(span.start))

    def _continues_inactive_text(self, statement: Draft) -> bool:
        """Another build puts something before it, such as `static`, an attribute or the head of a loop."""
        if not self._inactive:
            return False
        start = self.tokens.at(statement.outer.start)
        before = self.tokens.after(start, -1)
        while before.directive >= 0:
            before = self.tokens.after(before, -1)
        is_inactive = any(span.start <= before.start < span.end for span in self._inactive)
        return is_inactive and before.text not in (";", "{", "}") and not self._is_alternative(before, start)

    def _is_alternative(self, inactive: Token, start: Token) -> bool:
        """Whether the two stand in branches of one `#if`."""
        between = self.tokens.between(inactive.end, start.start)
        return next((token.text for token in between if token.kind is TokenKind.WORD), "") in ("else", "elif")

    def _may_be_constant(self, draft: Draft) -> bool:
        if draft.kind in (Kind.LITERAL, Kind.SIZEOF, Kind.CALL, Kind.CAST, Kind.OPAQUE):
            return True
        if draft.kind is Kind.MEMBER:
            return draft.type.const and draft.op == "."
        first = self.tokens.at(draft.span.start)
        is_macro = first.kind is TokenKind.WORD and first.end == draft.span.end
        return is_macro and draft.kind in (Kind.BINARY, Kind.UNARY, Kind.CONDITIONAL)

    def _describe(self, cursor: Cursor, kind: CursorKind, draft: Draft) -> Parts:
        parts = code_in(cursor)
        if kind in _PLAIN_KINDS:
            draft.kind = _PLAIN_KINDS[kind]
            if draft.kind is Kind.NEW:
                draft.spelled_at = self.entities.spelled_at(cursor)
            elif draft.kind is Kind.CAST:
                parts = parts[-1:]  # the others are array sizes in its type
            elif draft.kind is Kind.DECLARATION:
                draft.span = draft.outer = self._with_specifiers(draft.span)
            elif draft.kind is Kind.SIZEOF:
                draft.name = self._sizeof_text(cursor)
            return [*parts]
        if kind in (CursorKind.VAR_DECL, CursorKind.PARM_DECL):
            return self._variable(cursor, parts, draft)
        if kind in (CursorKind.DECL_REF_EXPR, CursorKind.VARIABLE_REF):
            self._name(cursor, draft)
            return []
        if kind == CursorKind.MEMBER_REF_EXPR:
            return self._member(cursor, parts, draft)
        if kind == CursorKind.UNARY_OPERATOR:
            if cursor.unary_operator in _UNARY_OPERATORS:
                draft.kind, draft.op = Kind.UNARY, cursor.unary_operator
        elif kind in (CursorKind.BINARY_OPERATOR, CursorKind.COMPOUND_ASSIGNMENT_OPERATOR) and len(parts) == 2:
            operator = cursor.binary_operator
            if operator in _BINARY_OPERATORS or operator in _ASSIGNMENTS:
                draft.kind, draft.op = Kind.ASSIGN if operator in _ASSIGNMENTS else Kind.BINARY, operator
            else:
                draft.name = f"the operator `{operator}`"
        elif kind == CursorKind.IF_STMT:
            return self._if(parts, draft)
        elif kind == CursorKind.FOR_STMT:
            return self._for(cursor, parts, draft)
        elif kind == CursorKind.CALL_EXPR:
            return self.calls.lower(cursor, [part for part in parts if not self.calls.is_omitted(part)], draft)
        elif kind == CursorKind.UNEXPOSED_EXPR and parts and self.calls.is_broken(parts[0], draft):
            return self.calls.lower(cursor, parts, draft)
        return [*parts]

    def _with_specifiers(self, span: Span) -> Span:
        """Clang starts a declaration after leading attributes and after the words that `dialect` hid."""
        while (before := self.tokens.before(span.start)).text in _SPECIFIERS and before.directive < 0:
            span = span._replace(start=before.start)
        return span

    def _sizeof_text(self, cursor: Cursor) -> str:
        """`sizeof(T)` as written, also in a macro's body, unless it uses the macro's parameters."""
        path, offset = self.entities.spelled_at(cursor)
        source = self.entities.sources.get(path)
        if source is None:
            return ""
        keyword = source.tokens.at(offset)
        close = source.tokens.partner(source.tokens.after(keyword))
        words = {token.text for token in source.tokens.between(offset, close.end)}
        for macro in source.directives.macros:
            if macro.name.directive == keyword.directive and words & set(macro.parameters or ()):
                return ""
        return source.text[offset : close.end] if close.text == ")" else ""

    def _variable(self, cursor: Cursor, parts: list[Cursor], draft: Draft) -> Parts:
        draft.kind, draft.variable = Kind.VARIABLE, self.entities.variable(cursor)
        draft.type = draft.converted = draft.variable.type
        draft.spelled_at = self.entities.spelled_at(cursor)
        parts = [part for part in parts if part.kind != CursorKind.PARM_DECL]
        if cursor.kind == CursorKind.PARM_DECL:
            return []
        initialiser = cursor.initialiser
        if initialiser is None:
            return [*parts]
        draft.op = "="
        return [*(part for part in parts[:-1] if not part.has_extent_of(initialiser)), initialiser]

    def _name(self, cursor: Cursor, draft: Draft) -> None:
        draft.spelled_at = self.entities.spelled_at(cursor)
        target = cursor.referenced
        if target is not None and target.kind in VARIABLE_KINDS:
            draft.kind, draft.variable = Kind.NAME, self.entities.variable(target)
            draft.name, draft.value = draft.variable.name, draft.variable.constant
            if cursor.kind == CursorKind.VARIABLE_REF or draft.variable.type is UNKNOWN_TYPE:
                draft.type = draft.converted = draft.variable.type.value
        elif callee := self.reader.callee(cursor):
            draft.kind, draft.callee, draft.name = Kind.FUNCTION_NAME, callee, callee.name

    def _member(self, cursor: Cursor, parts: list[Cursor], draft: Draft) -> Parts:
        if builtin := self.reader.builtin(cursor):
            draft.kind, draft.name = Kind.BUILTIN, builtin
            draft.type = Type(TypeKind.INTEGER, "unsigned", "unsigned int", 4, 4)
            draft.converted = draft.converted if draft.converted.is_arithmetic else draft.type
            return []
        target = cursor.referenced
        if target is not None and target.kind == CursorKind.VAR_DECL:
            self._name(cursor, draft)
            return []
        if description := indirect_member(cursor):
            draft.name = description
            return [parts[0]] if parts else [Kind.THIS]
        draft.kind, draft.name = Kind.MEMBER, self.reader.member_name(cursor)
        if target is not None and target.is_bit_field:
            draft.type = replace(draft.type, is_bit_field=True)
        draft.op = self.reader.access_operator(cursor, parts[0]) if parts else "->"
        return [parts[0]] if parts else [Kind.THIS]

    def _if(self, parts: list[Cursor], draft: Draft) -> Parts:
        declared = (CursorKind.VAR_DECL, CursorKind.DECL_STMT)
        leading = next((index for index, part in enumerate(parts) if part.kind not in declared), 0)
        opener = self.tokens.after(self.tokens.at(draft.span.start))
        if self.tokens.at(draft.span.start).text == "if" and len(parts) > 2:
            close = self.tokens.partner(self.tokens.after(opener) if opener.text == "constexpr" else opener)
            leading = max(leading, sum(self.entities.extent(part).end <= close.start for part in parts) - 1)
        if len(parts) - leading not in (2, 3):
            return [*parts]
        draft.kind = Kind.IF
        return [*parts, Kind.EMPTY] if len(parts) - leading == 2 else [*parts]

    def _for(self, cursor: Cursor, parts: list[Cursor], draft: Draft) -> Parts:
        """Clang lists only the parts that are present, so the semicolons tell which they are."""
        if len(parts) == 4 and parts[1].kind != CursorKind.VAR_DECL:
            draft.kind = Kind.FOR
            return [*parts]
        path, offset = self.entities.spelled_at(cursor)
        source = self.entities.sources.get(path)
        if source is None or not parts:
            return [*parts]
        opener = source.tokens.after(source.tokens.at(offset))
        header = source.tokens.between(opener.start, source.tokens.partner(opener).end)
        marks = [0, *(index for index, token in enumerate(header) if token.text == ";"), len(header) - 1]
        present = [after - before > 1 for before, after in pairwise(marks)]
        if len(present) != 3 or sum(present) != len(parts) - 1:
            return [*parts]
        draft.kind = Kind.FOR
        remaining = iter(parts)
        return [*(next(remaining) if is_present else Kind.EMPTY for is_present in present), parts[-1]]


def _is_pointer(draft: Draft) -> bool:
    """Whatever libclang says: no arithmetic yields an array, and a variable has the type of its declaration."""
    if draft.variable:
        return draft.kind is Kind.NAME and draft.variable.type.kind is TypeKind.POINTER
    is_arithmetic = draft.kind in (Kind.BINARY, Kind.ASSIGN, Kind.UNARY) and draft.op not in (",", "*")
    return is_arithmetic or draft.kind is Kind.CONDITIONAL


def _has_statements(cursor: Cursor, parts: Parts) -> bool:
    """A `try` runs its statements in order, and a statement expression matters only if it jumps."""
    if cursor.is_statement:
        return bool(parts) and cursor.kind not in _RUN_AT_MOST_ONCE
    return cursor.kind == CursorKind.StmtExpr and _has_jump(cursor)


def _has_jump(cursor: Cursor) -> bool:
    return _PLAIN_KINDS.get(cursor.kind) in JUMPS or any(map(_has_jump, cursor.children))
