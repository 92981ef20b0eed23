"""The project's own readers take any input: they answer, or raise `UserError`.

`pytest tests/test_fuzz.py --hypothesis-profile long` tries far more.
"""

# ruff: noqa: SIM905
from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from cuda_refactor.analysis.source import file_prefilters
from cuda_refactor.frontend import dialect, stand_ins, switches
from cuda_refactor.patch.read import read_diff
from cuda_refactor.program.file_outline import FileOutline, items_of
from cuda_refactor.project import annotations
from cuda_refactor.project.errors import UserError
from cuda_refactor.project.flags import ParseFlags, anchored, parse_flags
from cuda_refactor.project.launch_brackets import launch_brackets
from cuda_refactor.project.preamble import preamble_of
from cuda_refactor.project.shared_headers import leading_headers
from cuda_refactor.project.source import SourceFile, Span
from cuda_refactor.project.tree import Tree

CODE = [
    *'( ) [ ] { } < > << >> <<< >>> , ; :: # ## \\ " \' / * /* */ // R"( )" 1 1\'0 . k T const & ='.split(),
    *"register extern __shared__ __managed__ __global__ __NVCC__ operator __int64".split(),
    *("#if ", "#ifndef k", "#else", "#endif", "#define ", "#define k", "#include ", '#include "', "#include <"),
    *(" ", "\n", "\r", "\r\n", "\\\n", "< <", "> >", "\xef\xbb\xbf", "\x83\\", "\0", "..\\", "A.CU", "vector>"),
]
COMMENT = [*"assume length ignore ( ) [ ] , = <= < n 32 local-aray */ ' \xb2".split(), " ", "\n", "\\\n", "9" * 30]
FLAG = [
    *"-D -U -I -L -include -isystem -std -optf @ -Xcompiler -arch -gencode -rdc -dc -o -Xptxas".split(),
    *"= , \\ \" ' ( ) a c++17 sm_ 80 a.rsp . / arch=".split(),
    *(" ", "\n", "\0", "é", "\udcff", "x" * 300),
]
DIFF = [
    *("--- a/a.cu\n", "+++ b/a.cu\n", "--- /dev/null\n", "+++ /dev/null\n", '--- "a/', '+++ "b/', "+++ b/", "--- "),
    *("@@ -1 +1 @@\n", "@@ -0,0 +1 @@\n", "@@ -1,2 +1,0 @@\n", "@@ -", "9" * 5000, " +1 @@\n", "-x\n", "+y\n", " x\n"),
    *("diff --git a/a.cu b/a.cu\n", "new file mode 100644\n", "deleted file mode 100644\n", "rename from a\n"),
    *("Binary files a and b differ\n", "GIT binary patch\n", "\\ No newline at end of file\n"),
    *("\n", "\r\n", '"\n', "\\", "\\x", "\\400", "\0", "\xff", "..", "/", "\t"),
]


def pieces(alphabet, most=30):
    return st.lists(st.sampled_from(alphabet) | st.characters(max_codepoint=255), max_size=most).map("".join)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz").resolve()
    (folder / "a.cu").write_text("x\nx\n")
    return folder


@given(pieces(CODE))
def test_tokens_and_directives(text):
    source = SourceFile("a.cu", text)
    tokens = source.tokens
    spans = sorted([*tokens.comments, *((token.start, token.end) for token in tokens.all)])
    gaps = [text[end:start] for (_, end), (start, _) in zip([(0, 0), *spans], [*spans, (len(text), 0)], strict=True)]
    assert not "".join(gaps).removeprefix("\xef\xbb\xbf").strip(" \t\f\v\r\n\\")
    for token in tokens.all:
        partner = tokens.partner(token)
        assert partner.text == "" or {token.text, partner.text} in ({*"()"}, {*"[]"}, {*"{}"})
        assert tokens.enclosing(token).text in ("", *"([{")
        assert tokens.preceding(token).position < token.position
        assert tokens.angle_partner(token).text in ("", ">", ">>", ">>>")
        assert all(end <= len(text) for _, end in tokens.split(token, tokens.all[-1]))
        assert all(len("".join(part.text for part in run)) == 3 for run in launch_brackets(tokens, token) or ())
        assert source.directives.branch_at(token.start) <= token.start
    assert len(source.skim.code) == len(text)
    assert all(name in text for name, _ in source.skim.macros)


@given(pieces(COMMENT, 12), st.sampled_from(["//", "/*"]))
def test_annotations(text, opener):
    source = SourceFile("a.cu", f"{opener} cuda-refactor: {text}")
    whole = Span("a.cu", 0, len(source.text))
    understood = annotations.assumptions(source, whole) or annotations.lengths(source, whole)
    assert not (understood and annotations.problems(source, ["local-array"]))
    assert not annotations.ignores(source, whole.end, "local-array") or "ignore" in text


@given(pieces(CODE))
def test_mending_keeps_every_offset(folder, text):
    source = SourceFile(str(folder / "a.cu"), text)
    tree = Tree((folder,), {source.path: source})
    unknown = dialect.unknown_scopes(["no template named 'T'"], [source])
    assert len(dialect.mended(source, tree, unknown | {"k"})) == len(text)
    assert all(header in text for header in preamble_of(source.path, ParseFlags(), tree).headers)
    assert all(line.startswith("#") for line in stand_ins.lines_for(["an error"], [source]))
    guessed = switches.switches_of(Span(source.path, 0, len(text)), source, ParseFlags(), [source])
    assert all(macro[2:] in text for macro in guessed.macros)


@given(pieces([*CODE, "namespace ", "struct ", "template ", "#pragma once\n"]))
def test_the_look_before_parsing_covers_all_code(folder, text):
    source = SourceFile(str(folder / "a.cu"), text)
    tree, items = Tree((folder,), {source.path: source}), items_of(source)
    assert [0, *(item.end for item in items)] == [*(item.start for item in items), len(text)]
    outline = FileOutline([(source, item) for item in items], source.path, tree, {})
    assert not file_prefilters.may_allocate(outline) or "include" in text or "##" in text
    assert all(word in source.lexable for word in outline.variables if word != "auto")
    assert not file_prefilters.may_lay_out_shared(outline) or text.strip()
    assert all(header in text for header in leading_headers(source.path, ParseFlags(), tree))


@given(st.lists(pieces(FLAG, 5), max_size=4), pieces(FLAG), st.booleans())
def test_flags(folder, words, in_a_file, is_nvcc):
    (folder / "a.rsp").write_bytes(in_a_file.encode(errors="surrogateescape"))
    for given_words in (words, ["@a.rsp"]):
        with suppress(UserError):
            flags = parse_flags(given_words, folder, is_nvcc)
            assert "\0" not in "".join((*flags.macros, *flags.include_dirs, *flags.forced_includes))
            assert parse_flags(flags.for_nvcc(), folder).macro_names == flags.macro_names
            anchored(given_words, folder)


@given(pieces(DIFF, 12))
@example('--- "a/\\x"\n+++ "b/\\"\n@@ -1 +1 @@\n-x\n+y\n')
@example("--- a/a.cu\n+++ b/a.cu\n@@ -" + "9" * 5000 + " +1 @@\n-x\n+y\n")
def test_diffs(folder, text):
    for diff in (text, f"--- a/a.cu\n+++ b/a.cu\n{text}", f"{text}\n@@ -1 +1 @@\n-x\n+y\n"):
        with suppress(UserError):
            assert all(change.path.startswith(str(folder)) for change in read_diff(diff.encode("latin-1"), folder))
