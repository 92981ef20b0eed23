from hypothesis import given
from hypothesis import strategies as st

from cuda_refactor.analysis.source.render import render
from cuda_refactor.analysis.values.symbolic import Atom, AtomKind, Poly, maximum

ATOMS = {name: Atom(AtomKind.VARIABLE, name, name) for name in "abc"}
TEXTS = st.recursive(
    st.sampled_from(list(ATOMS)) | st.integers(0, 9).map(str),
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner),
    max_leaves=8,
)
VALUES = st.fixed_dictionaries({name: st.integers(-20, 20) for name in ATOMS})


def poly_of(text):
    numbers = "".join(f"Poly({char})" if char.isdigit() else char for char in text)
    return eval(numbers, {"Poly": Poly, **{name: atom.poly for name, atom in ATOMS.items()}})


@given(TEXTS, VALUES)
def test_a_polynomial_and_its_text_keep_the_value(text, values):
    poly = poly_of(text)
    assert poly.replace(lambda atom: values[atom.name]).constant == eval(text, dict(values))
    assert eval(render(poly), dict(values)) == eval(text, dict(values))


@given(st.lists(TEXTS, min_size=1, max_size=3), VALUES)
def test_maximum_is_the_largest(texts, values):
    largest = maximum(map(poly_of, texts)).replace(lambda atom: values.get(atom.name))
    assert largest.constant == max(eval(text, dict(values)) for text in texts)


def test_arguments_keep_their_precedence():
    assert render(poly_of("(a * 2)"), lambda atom: "n + 1") == "2 * (n + 1)"
    assert render(poly_of("(a + 2)"), lambda atom: "n ? 1 : 3") == "(n ? 1 : 3) + 2"
