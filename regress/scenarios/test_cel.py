"""novactl cel, as a person and a program use it."""

import json
import subprocess

import pytest

from harness import BUILD, PATIENCE


def cel(*arguments, stdin=b""):
    done = subprocess.run([BUILD / "sbin/novactl", "cel", *arguments], input=stdin,
                          capture_output=True, timeout=PATIENCE)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


@pytest.mark.parametrize("value", [
    "-1", "2u", "3.0", "1e+100", 'double("NaN")', r'"é\u001b"', r'b"\x00a"', "int",
    '[null, {"a": true, 1: optional.of(optional.none())}]', 'duration("1.5s")',
    'timestamp("2025-01-31T12:00:00Z")',
])
def test_a_value_prints_as_it_would_be_written(value):
    assert cel(value) == (0, value + "\n", "")


def test_variables_are_defined_in_order_and_the_expression_may_come_from_stdin():
    assert cel("--var", "variables.a=[1, 2]", "--var", "b=variables.a.map(n, n * 2)", "-",
               stdin=b"\xef\xbb\xbf// the last\r\nb[1]\r\n") == (0, "4\n", "")


def test_a_negation_is_not_taken_for_an_option():
    assert cel("-size('ab')", "--json") == (0, '{"int": "-2"}\n', "")


def test_a_fault_names_its_place_and_exits_1():
    assert cel("true ||\n  1 + 'a'") == (
        1, "", 'novactl: 2:5: the operator "+" does not take (int, string)\n')
    assert cel("--no-check", "true || 1 + 'a'") == (0, "true\n", "")
    assert cel("--json", "1 / 0") == (1, '{"error": "1:3: division by zero"}\n', "")
    assert cel("--var", "x", "x")[0] == 1
    assert cel()[0] == cel("1", "2")[0] == cel("--batch", "1")[0] == 2


def test_a_result_that_would_never_end_is_not_printed():
    expression = "cel.bind(x, 1, " + "cel.bind(x, [x, x], " * 60 + "x" + ")" * 61
    assert cel(expression) == (1, "", "novactl: the result is too large to print\n")


def test_a_batch_gives_back_every_kind_of_value():
    values = [
        {"null": None}, {"bool": True}, {"int": "-9223372036854775808"},
        {"uint": "18446744073709551615"}, {"double": 0.1}, {"double": "-Infinity"},
        {"string": "a\0é"}, {"bytes": "/wA="}, {"type": "list"}, {"duration": "90s"},
        {"timestamp": "2025-01-31T12:00:00Z"}, {"optional": None}, {"optional": {"int": "1"}},
        {"map": [[{"string": "k"}, {"list": [{"int": "1"}, {"list": []}]}]]},
    ]
    lines = "".join(json.dumps({"expr": "a.b", "bindings": {"a.b": value}}) + "\r\n"
                    for value in values)
    status, output, _ = cel("--batch", stdin=b"\xef\xbb\xbf" + lines.encode())
    assert (status, [json.loads(line) for line in output.splitlines()]) == (0, values)


def test_each_line_of_a_batch_is_answered_whatever_the_others_hold():
    lines = [b'{"expr": "x", "bindings": {"x": {"int": "1"}}}', b'{"expr": "x"}', b"not JSON",
             b'{"expr": "1", "bindings": {"x": 1}}', b"[]", b"x" * 2_000_000, b'{"expr": "2"}']
    status, output, errors = cel("--batch", stdin=b"\n".join(lines))
    answers = [json.loads(line) for line in output.splitlines()]
    assert [next(iter(answer)) for answer in answers] == ["int"] + ["error"] * 5 + ["int"]
    assert status == 1
    assert [line.split(": ")[1] for line in errors.splitlines()] == [
        "line 3", "line 4", "line 5", "line 6"]
    assert cel("--batch", stdin=lines[1])[0] == 0
