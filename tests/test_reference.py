import runpy
from pathlib import Path


def test_the_generated_pages_are_current():
    pages = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "reference.py"))["pages"]()
    for path, text in pages.items():
        assert path.read_text("utf-8") == text, f"{path.name} is out of date: run `make docs`"
