"""Write the fits and study files of format 1, and what they hold. It needs commit 899e2d1.

python -m tests.reference.format1.write
"""

import json
import warnings
from contextlib import suppress
from pathlib import Path

import mnarimpute as mi
from mnarimpute.imputation.saving import FORMAT
from mnarimpute.study import study_of
from tests.reference.surveys import SURVEYS

assert FORMAT == 1
folder, expected = Path(__file__).parent, {}
warnings.simplefilter("ignore", mi.MnarImputeWarning)
for name, make in SURVEYS.items():
    data, settings, amount, estimands = make()
    fit = mi.fit(data, **settings, chains=2, sweeps=10, rng=1)
    fit.save(folder / f"{name}.mnar")
    scenarios = {"MAR": mi.MAR(), "more": mi.Scale(amount, 1.2)}
    with suppress(mi.SettingError):  # a study names its columns in text
        (folder / f"{name}.toml").write_text(study_of(fit, scenarios, estimands).text(), "utf-8")
    pooled = mi.compare(fit, scenarios, estimands, m=100, baseline=False, rng=2)
    expected[name] = {
        "estimate": pooled["estimate"].tolist(),
        "std_error": pooled["std_error"].tolist(),
        "weights": fit.components()["weight"].tolist(),
        "norms": fit.components()["norm"].tolist(),
        "alpha": [draw.concentration for draw in fit.posterior.draws],
        "r_hat": fit.diagnostics()["r_hat"].to_dict(),
        "summary": fit.summary().to_numpy().tolist(),
        "warnings": fit.warnings,
    }
lines = (f"{json.dumps(name)}: {json.dumps(own)}" for name, own in expected.items())
(folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
