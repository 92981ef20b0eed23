"""The intermediate representation that proofs read: typed instructions in a control-flow graph."""
