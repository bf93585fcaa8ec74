"""`python storm.py MODEL PROPERTIES NAME CONSTANTS [exact]` prints Storm's answer at the start.

With an empty NAME, it builds the model once and answers every property, one a line.

A process of its own, which imports nothing else, so that it can be timed beside `mdpc solve`.
"""

import signal
import sys
from pathlib import Path

import stormpy

# Storm's default method does not finish on every model.
signal.alarm(60 if sys.argv[3] else 300)
path, properties, name, constants, *exact = sys.argv[1:]
program = stormpy.parse_prism_program(path)
chosen = {"property_filter": [name]} if name else {}
asked = stormpy.parse_properties(Path(properties).read_text(), program, **chosen)
program, asked = stormpy.instantiate_constants(program, constants, asked)
model = stormpy.build_model[stormpy.numbers.Rational if exact else float](program, asked)
for each in asked:
    result = stormpy.model_checking(model, each, only_initial_states=True)
    answers = [result[state] for state in model.initial_states]
    print(all(answers) if isinstance(answers[0], bool) else max(x.value for x in answers))
