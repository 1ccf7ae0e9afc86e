import ast
from collections import Counter
from pathlib import Path

import mnarimpute


def test_no_two_classes_share_a_name():
    sources = Path(mnarimpute.__file__).parent.rglob("*.py")
    nodes = (node for path in sources for node in ast.parse(path.read_text("utf-8")).body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert len(names) > 50
    assert [name for name, count in names.items() if count > 1] == []
