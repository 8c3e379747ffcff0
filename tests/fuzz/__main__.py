"""Fuzzes one target with atheris: python -m tests.fuzz TARGET [libFuzzer's options]. Without one, lists them."""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["blahp_py"]):
    from tests.fuzz.targets import TARGETS


def fuzz(name, options):
    run, examples = TARGETS[name]
    corpus = Path("build/fuzz", name)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, example in enumerate(examples):
        (corpus / f"example-{number}").write_bytes(example)
    atheris.Setup([sys.argv[0], str(corpus), f"-artifact_prefix={corpus}-", "-timeout=10", *options], run)
    atheris.Fuzz()


if sys.argv[1:]:
    fuzz(sys.argv[1], sys.argv[2:])
else:
    print(*TARGETS)
