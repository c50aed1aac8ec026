"""Runs cases of CEL's conformance suite through `novactl cel --batch`: cel_cases.py NOVACTL FILE.

Each must give its value. With the type checker on, each must give the same or be refused.
"""
import json
import subprocess
import sys


def canonical(typed):
    """A form in which equal values are equal: maps have no order, and NaN is itself."""
    (tag, value), = typed.items()
    if tag == "error":
        return "error"
    if tag == "double":
        return tag, repr(float(value))
    if tag == "list":
        return tag, [canonical(item) for item in value]
    if tag == "map":
        return tag, sorted(([canonical(part) for part in entry] for entry in value), key=repr)
    return tag, value


def evaluate(novactl, cases, *options):
    lines = "".join(json.dumps({key: case[key] for key in ("expr", "bindings")}) + "\n"
                    for case in cases)
    output = subprocess.run([novactl, "cel", "--batch", *options], input=lines.encode(),
                            stdout=subprocess.PIPE, check=True, timeout=120).stdout
    return [json.loads(line) for line in output.splitlines()]


def main(novactl, path):
    with open(path, "rb") as lines:
        cases = [json.loads(line) for line in lines]
    failed = refused = 0
    for case, plain, checked in zip(cases, evaluate(novactl, cases),
                                    evaluate(novactl, cases, "--check"), strict=True):
        want = canonical(case["want"])
        refused += want != "error" and "error" in checked
        if canonical(plain) != want or canonical(checked) not in (want, "error"):
            failed += 1
            print(f"{case['file']}/{case['section']}/{case['name']}: {case['expr']!r} gave "
                  f"{plain}, and {checked} when checked, not {case['want']}", file=sys.stderr)
    print(f"cel: {len(cases) - failed} of {len(cases)} cases passed; "
          f"{refused} of them need the type checker off")
    return 1 if failed or not cases else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
