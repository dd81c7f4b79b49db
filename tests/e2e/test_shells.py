"""The completions in the shells themselves, and the manual page in groff."""

import os
import pty
import re
import select
import shlex
import shutil
import subprocess

import pytest

COMMANDS = ["optimize", "diff", "bench", "run", "inspect", "operators", "completions", "manual"]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


def offered_by_bash(script, line):
    words = line.split(" ")
    call = f"""source {script}; compopt() {{ :; }}
        COMP_WORDS=({shlex.join(words)}); COMP_CWORD={len(words) - 1}
        _onnx_opt onnx-opt {shlex.join([words[-1], words[-2]])}; echo "${{COMPREPLY[@]}}" """
    return subprocess.check_output(["bash", "-c", call], cwd=script.parent, text=True)


def offered_by_fish(script, line):
    call = f"function onnx-opt; end; source {script}; complete -C '{line}' | cut -f1"
    return subprocess.check_output(["fish", "-c", call], cwd=script.parent, text=True)


def offered_by_zsh(script, line):
    """zsh completes only on a terminal. What it shows is read up to the echo of a later command."""
    terminal, its_end = pty.openpty()
    shell = subprocess.Popen(
        ["zsh", "-f"],
        stdin=its_end,
        stdout=its_end,
        stderr=its_end,
        cwd=script.parent,
        env=os.environ | {"TERM": "dumb", "PS1": "ready>", "COLUMNS": "200"},
        start_new_session=True,
    )

    def type_in(keys, last_words):
        os.write(terminal, keys.encode())
        shown = ""
        while not re.search(last_words, shown, re.DOTALL):
            assert select.select([terminal], [], [], 60)[0], shown
            shown += os.read(terminal, 4096).decode()
        return shown

    try:
        setup = f"autoload compinit; compinit -Du; source {script}; bindkey '^I' list-choices"
        type_in(f"{setup}; echo $((6 * 7))up\n", "42up.*ready>")
        return type_in(f"{line}\t\x15echo $((6 * 7))done\n", "42done")
    finally:
        shell.kill()
        shell.wait()
        os.close(terminal)
        os.close(its_end)


SHELLS = [
    pytest.param("bash", offered_by_bash, id="bash"),
    pytest.param("zsh", offered_by_zsh, id="zsh", marks=needs("zsh")),
    pytest.param("fish", offered_by_fish, id="fish", marks=needs("fish")),
]


@pytest.mark.parametrize(("shell", "offered_by"), SHELLS)
@pytest.mark.parametrize(
    ("line", "wanted", "unwanted"),
    [
        ("onnx-opt d", {"diff", "decoder.onnx"}, {"bench"}),
        ("onnx-opt in.onnx --pre", {"--precision", "--prefer"}, set()),
        ("onnx-opt in.onnx --precision i", {"int8", "int4"}, {"float16"}),
        ("onnx-opt optimize --skip share-", {"share-constants", "share-tied-weights"}, set()),
        ("onnx-opt diff --r", {"--rtol", "--report"}, {"--rules"}),
    ],
)
def test_completions(cli, tmp_path, shell, offered_by, line, wanted, unwanted):
    (tmp_path / "decoder.onnx").touch()
    script = tmp_path / "script"
    script.write_text(cli("completions", shell).stdout)
    offered = set(offered_by(script, line).split())
    assert wanted <= offered
    assert not unwanted & offered


def test_an_unknown_shell_is_refused(cli):
    assert "'bash'" in cli("completions", "bsh", status=2).stderr


@needs("groff")
def test_the_manual_page_has_every_option(cli):
    render = ["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rHY=0", "-rLL=200n"]
    source = cli("manual").stdout
    page = subprocess.run(render, input=source, capture_output=True, text=True, check=True)
    assert page.stderr == ""
    for command in COMMANDS:
        assert f"onnx-opt {command}" in page.stdout
        options = set(re.findall(r"--[a-z-]+", cli(command, "--help").stdout))
        assert options <= set(re.findall(r"--[a-z-]+", page.stdout))
