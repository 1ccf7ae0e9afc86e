"""Save the fits of format 1 again, as the first version of format 2 did. Do not rewrite them.

python -m tests.reference.format2.write
"""

from pathlib import Path

import mnarimpute as mi
from tests.reference.surveys import SURVEYS

folder = Path(__file__).parent
for name in SURVEYS:
    mi.load(folder.with_name("format1") / f"{name}.mnar").save(folder / f"{name}.mnar")
