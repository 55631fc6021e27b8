"""The command teaches its own use."""

import re

import pytest

from tests.support.command import anysize_command

COMMANDS = ["check", "unfreeze", "build", "run", "bench", "triton", "trtexec"]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_help_has_an_example_that_uses_its_flags(command):
    flags, examples = re.split(r"\nExamples?:", anysize_command(command, "--help").stdout)
    assert f"anysize {command} " in examples
    assert all(flag in flags for flag in re.findall(r" (--[\w-]+)", examples))


def test_the_main_help_lists_the_commands_and_has_examples():
    commands, examples = anysize_command("--help").stdout.split("\nExamples:")
    assert all(command in commands for command in COMMANDS) and "anysize run " in examples


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("chekc model.onnx", "check"),
        ("rnu", "run"),
        ("RUN --help", "run"),
        ("benchmark model.onnx", "bench"),
        ("unfreze", "unfreeze"),
        ("trtexe --onnx=model.onnx", "trtexec"),
        ("help", "--help"),
        ("run model.onnx a.png -o out --recursve", "--recursive"),
        ("run model.onnx a.png --ouput out", "--output"),
        ("bench model.onnx --thread=2", "--threads"),
    ],
)
def test_a_mistyped_command_or_flag_gets_a_suggestion(line, meant):
    assert f"did you mean '{meant}'?" in anysize_command(*line.split(), expect=2).stderr


def test_a_word_like_no_command_gets_the_list():
    message = anysize_command("model.onnx", expect=2).stderr
    assert "did you mean" not in message and all(command in message for command in COMMANDS)
