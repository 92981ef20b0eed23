"""Writes a polynomial as C++."""

from collections.abc import Callable

from cuda_refactor.project.tokens import TokenKind, Tokens

from ..values.symbolic import Atom, AtomKind, Poly

RUNTIME = "cuda_refactor::"
Spell = Callable[[Atom], str]


def parenthesised(text: str) -> str:
    """`text`, fit to be an operand of any operator."""
    tokens = Tokens(text)
    token = tokens[0]
    while token.text:
        if token.text in ("(", "[") and (token.position or tokens.partner(token) is tokens.all[-1]):
            token = tokens.partner(token)
        elif token.kind is TokenKind.PUNCTUATION and token.text not in (".", "->", "::"):
            return f"({text})"
        token = tokens.after(token)
    return text


def summand(text: str) -> str:
    """`text`, fit to be added to something."""
    looser = ("?", ",", "<", ">", "=", "&", "|", "^")
    operators = (token.text for token in Tokens(text).all if token.kind is TokenKind.PUNCTUATION and token.text != "->")
    return parenthesised(text) if any(operator.startswith(looser) for operator in operators) else text


def render(poly: Poly, spell: Spell = lambda atom: atom.name, wide: bool = False, constant: bool = False) -> str:
    """`wide` multiplies in 64 bits. `constant` keeps to what may size an array, and so to no helper."""

    def factor_text(atom: Atom) -> str:
        if atom.kind is AtomKind.FORMULA:
            return atom.name.format(*(parenthesised(render(operand, spell)) for operand in atom.operands))
        if atom.kind is not AtomKind.OPERATION:
            return parenthesised(spell(atom))
        left, right = (render(operand, spell, wide, constant) for operand in atom.operands)
        if wide and atom.name in ("/", ">>") and _is_scaled(atom.operands[0]):
            left = left if left.startswith("(long long)") else f"(long long){left}"
        if atom.name in ("min", "max"):
            if not constant:
                return f"{RUNTIME}{atom.name}_of({left}, {right})"
            left, right = parenthesised(left), parenthesised(right)
            return f"({left} {'<' if atom.name == 'min' else '>'} {right} ? {left} : {right})"
        if atom.name in ("/", "%") and not constant and not atom.operands[1].in_this_build().constant:
            return f"{RUNTIME}{'div' if atom.name == '/' else 'mod'}_or_zero({left}, {right})"
        left = parenthesised(left)
        if atom.type.is_integer and not atom.type.signed and _may_be_negative(atom.operands[0]):
            left = f"({atom.type.canonical}){left}"
        return f"({left} {atom.name} {parenthesised(right)})"

    common = next((atom for atom in poly.atoms if len(poly.terms) > 1 and _factors_out(poly, atom)), None)
    if common is not None:
        parts = [factor_text(common), f"({render(poly.split(common)[0], spell, wide, constant)})"]
        return " * ".join(reversed(parts) if common.is_sizeof else parts) if not wide else _product(parts, True)
    text = ""
    for atoms, factor in sorted(poly.terms.items(), key=lambda term: (term[1] < 0, not term[0])):
        parts = [factor_text(atom) for atom in sorted(atoms, key=lambda atom: atom.is_sizeof)]
        if factor == 1 and len(atoms) == 1 and atoms[0].kind not in (AtomKind.OPERATION, AtomKind.FORMULA):
            parts = [summand(spell(atoms[0]))]
        variables = sum(atom.kind is not AtomKind.CONSTANT for atom in atoms)
        parts = [str(abs(factor))] * (abs(factor) != 1 or not atoms) + parts
        needs_width = wide and variables + (abs(factor) > 1024) > 1
        text += (" - " if factor < 0 else " + ") + _product(parts, needs_width)
    text = text.removeprefix(" + ") if not text.startswith(" - ") else "-" + text.removeprefix(" - ")
    if len(poly.terms) == 1 and text.startswith("(") and Tokens(text).partner(Tokens(text)[0]).end == len(text):
        return text[1:-1]
    return text or "0"


def _product(parts: list[str], wide: bool) -> str:
    return ("(long long)" if wide else "") + " * ".join(parts)


def _is_scaled(poly: Poly) -> bool:
    """`30 * total`, which can overflow where its quotient would not."""
    return any(atoms and factor > 16 for atoms, factor in poly.terms.items())


def _factors_out(poly: Poly, atom: Atom) -> bool:
    return poly.split(atom)[1] == 0


def _may_be_negative(poly: Poly) -> bool:
    signed = any(atom.type.signed and atom.kind is not AtomKind.CONSTANT for atom in poly.atoms)
    is_unsigned_product = all(any(atom.is_sizeof for atom in atoms) for atoms in poly.terms)
    return not is_unsigned_product and (signed or any(factor < 0 for factor in poly.terms.values()))
