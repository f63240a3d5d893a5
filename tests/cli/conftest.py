import pytest

from onnxjit.cli import main


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder. It gives what is printed, or the one-line error."""
    monkeypatch.chdir(tmp_path)

    def run(command, fails=False):
        code, printed = main(command.split()), capsys.readouterr()
        reports = fails or command.startswith("run ")
        assert (code, printed.err.count("\n")) == (fails, reports), printed.err
        return printed.err if reports else printed.out

    return run
