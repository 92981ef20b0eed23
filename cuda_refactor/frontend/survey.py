"""Takes a first look at a function, at a small part of the cost of lowering it."""

from clang.cindex import CursorKind

from cuda_refactor.model.code import Function, Survey

from .cursors import Cursor, codes_of
from .entities import VARIABLE_KINDS, Entities, is_in_a_function
from .reading import Reader

_NAMES = codes_of(CursorKind.DECL_REF_EXPR, CursorKind.VARIABLE_REF, CursorKind.MEMBER_REF_EXPR, *VARIABLE_KINDS)
_LAMBDA = codes_of(CursorKind.LAMBDA_EXPR)
_ALWAYS_INNER = (CursorKind.PARM_DECL, CursorKind.TEMPLATE_NON_TYPE_PARAMETER)


def survey(function: Function, cursor: Cursor, entities: Entities) -> Survey:
    reader, found = Reader(function, entities), cursor.descendants(_NAMES | _LAMBDA)[0]
    names = [each for each in found if each.code in _NAMES]
    members = {reader.member_name(each) for each in names if each.kind is CursorKind.MEMBER_REF_EXPR}
    targets = {each if each.is_declaration else each.referenced for each in names}
    variables = (each for each in targets if each is not None and each.kind in VARIABLE_KINDS)
    inner = (each for each in variables if each.kind in _ALWAYS_INNER or is_in_a_function(each))
    return Survey(frozenset(members.union(map(entities.name_of, inner))), has_lambda=len(names) < len(found))
