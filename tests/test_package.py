import subprocess
import sys

import boundcalc as bc


def test_every_public_name_loads_in_a_fresh_process():
    code = "import boundcalc as bc; bc.examples.Uniform; [getattr(bc, name) for name in bc.__all__]"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert {"bound", "rate", "worst_case", "fit", "verify", "certify", "fit_certified"} <= set(bc.__all__)


def test_the_package_runs_as_a_module():
    run = subprocess.run([sys.executable, "-m", "boundcalc", "--help"], check=True, capture_output=True, text=True)
    assert "verify" in run.stdout
