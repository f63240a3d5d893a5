import pytest

from onnxjit.cli import main


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder. It gives the output, or the one-line error."""
    monkeypatch.chdir(tmp_path)

    def run(command, fails=False):
        code, printed = main(command.split()), capsys.readouterr()
        assert (code, printed.err.count("\n")) == (fails, fails), printed.err
        return printed.err if fails else printed.out

    return run
