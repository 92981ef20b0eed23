"""Mends, in memory and at equal length, what nvcc accepts and Clang does not."""

import re

from cuda_refactor.project.launch_brackets import launch_brackets
from cuda_refactor.project.source import SourceFile
from cuda_refactor.project.tokens import Token, Tokens

_SUSPECT = re.compile(r"<\s+<|>\s+>|\bextern\b|\bregister\b")


def mended(source: SourceFile) -> str:
    if not _SUSPECT.search(source.text):
        return source.text
    text, tokens = list(source.text), source.tokens
    for token in tokens.all:
        if token.text in ("<", "<<") and (brackets := launch_brackets(tokens, token)):
            for run in brackets:
                for part in run:
                    text[part.start : part.end] = " " * len(part.text)
                if run[-1].end - run[0].start >= 3 and "\\" not in source.text[run[0].start : run[0].start + 3]:
                    text[run[0].start : run[0].start + 3] = run[0].text[0] * 3
        elif token.text == "register" or (token.text == "extern" and _is_shared_scalar(tokens, token)):
            text[token.start : token.end] = " " * len(token.text)
    return "".join(text)


def _is_shared_scalar(tokens: Tokens, keyword: Token) -> bool:
    words = [tokens.after(keyword, -1).text]
    token = keyword
    while token.text not in (";", "{", ""):
        words.append(token.text)
        token = tokens.after(token)
    return "__shared__" in words and "[" not in words
