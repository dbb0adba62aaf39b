"""What import-linter cannot see of the fronts."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[2]
COMMANDS = "src/sendtrail/cli"
FRONTS = [COMMANDS, "src/sendtrail/api/endpoints", "services/console/sendtrail_console/pages"]


def nodes_in(folder):
    files = list((ROOT / folder).glob("*.py"))
    assert files
    return [(file.name, node) for file in files for node in ast.walk(ast.parse(file.read_text()))]


def test_no_front_takes_the_connection_out_of_its_context():
    assert [
        (folder, name, node.lineno)
        for folder in FRONTS
        for name, node in nodes_in(folder)
        if isinstance(node, ast.Attribute) and node.attr == "db"
    ] == []


def test_no_command_defers_an_import():
    assert [
        (name, node.lineno)
        for name, node in nodes_in(COMMANDS)
        if isinstance(node, ast.Import | ast.ImportFrom) and node.col_offset
    ] == []
