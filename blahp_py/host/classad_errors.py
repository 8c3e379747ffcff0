"""What the ClassAd library raises for text that it cannot parse or evaluate."""

import classad2

# The bindings of HTCondor 23, which a host may have, know no ClassAdException.
CLASSAD_ERRORS: tuple[type[Exception], ...] = (
    getattr(classad2, "ClassAdException", SyntaxError),
    OverflowError,
    RuntimeError,
    SystemError,
    ValueError,
)
