"""Ask HTCondor's own ClassAd library, in a process of its own, since some expressions crash it."""

import json
import math
import os
import subprocess
import sys

from kuntur.classad import ClassAd, ParseError, RelTime, parse, parse_ads, unparse

CRASHED = "crashed"
REFUSED = "does not parse"


def htcondor_answers(expressions, my="[]", target="[]"):
    """For each expression, its value and its printed forms; or REFUSED, or CRASHED."""
    answers = []
    while len(answers) < len(expressions):
        done = subprocess.run(
            [sys.executable, __file__],
            input=json.dumps([my, target, expressions[len(answers) :]]),
            env={**os.environ, "CONDOR_CONFIG": "/dev/null"},
            capture_output=True,
            text=True,
        )
        assert done.returncode <= 0, done.stderr
        answers += map(json.loads, done.stdout.splitlines())
        if done.returncode and len(answers) < len(expressions):
            answers.append(CRASHED)
    return answers


def kuntur_answers(expressions, my="[]", target="[]"):
    [my], [target] = parse_ads(my), parse_ads(target)
    answers = []
    for text in expressions:
        try:
            expr = parse(text)
        except ParseError:
            answers.append(REFUSED)
            continue
        holder = ClassAd({"x": expr})
        value = expr.evaluate(my, target)
        if isinstance(value, RelTime) and math.isfinite(value.seconds):
            value = RelTime(int(value.seconds))  # The bindings drop the fraction.
        answers.append(_answer(unparse(value), str(expr), holder.to_old(), holder.to_json()))
    return answers


def _answer(value, new, old, as_json):
    return {"value": value, "new": new, "old": old.strip(), "json": as_json.strip()}


def _serve():
    import htcondor2  # noqa: F401 (it adds half of the functions to classad2)

    # isort: split
    import classad2

    my, target, expressions = json.load(sys.stdin)
    my, target = classad2.ClassAd(my), classad2.ClassAd(target)

    def value_of(text):
        try:
            printed = repr(classad2.ExprTree(text + "\n").simplify(my, target))
        except classad2.ClassAdException:
            return "error"
        if not printed.startswith("{"):
            return printed
        # HTCondor evaluates the members of a list only when they are asked for.
        size = int(value_of(f"size({text}\n)"))
        return "{ " + ",".join(value_of(f"({text}\n)[{i}]") for i in range(size)) + " }"

    for text in expressions:
        try:
            classad2.ExprTree(f"{{{text}\n}}")  # Alone, it would ignore all after a stray `]`.
            expr = classad2.ExprTree(text + "\n")
        except classad2.ClassAdException:
            answer = REFUSED
        else:
            holder = classad2.ClassAd({"x": expr})
            try:
                answer = _answer(value_of(text), repr(expr), holder.printOld(), holder.printJson())
            except ValueError:
                answer = CRASHED
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    _serve()
