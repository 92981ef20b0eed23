"""Start at `rule.py`. The other files use these words:

fill         the code that stores the elements
slot         the statements of the fill that give one element its value
preset       a constant that every element gets before the fill
reducer      code that folds the elements into results
accumulator  a result that a reducing loop updates; an output is one that lies in memory
start        a statement that gives an accumulator its first value
seed         an element that a start reads
stand-in     a new variable in which a result is built, to be stored once
companion    another array that is stored and reduced element for element with this one
"""

from cuda_refactor.analysis.source import file_prefilters
from cuda_refactor.analysis.source.prefilters import may_have_own_array
from cuda_refactor.findings.finding import Rule

from .rule import NAME, check

RULE = Rule(
    NAME,
    "A temporary array that is only reduced becomes running accumulators.",
    check,
    rank=1,
    concerns=may_have_own_array,
    concerns_file=file_prefilters.may_have_own_array,
)
