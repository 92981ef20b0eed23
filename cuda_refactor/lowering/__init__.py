"""Syntax trees to IR: the only code that knows what C++ does implicitly. Whatever it does not know is `Unknown`."""
