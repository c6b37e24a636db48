"""Write frozen.json from R. Needs Rscript on the PATH, with fixest, sandwich, estimatr and jsonlite.

cd tests && python -m reference.freeze
"""

import json
import subprocess
import tempfile
from dataclasses import asdict
from pathlib import Path

from reference.cases import CASES, load

HERE = Path(__file__).parent


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for data in {case.data for case in CASES.values()}:
            frame = load(data)
            # Widened first, so that the text holds each float32 exactly.
            frame = frame.astype(dict.fromkeys(frame.select_dtypes("float32"), float))
            frame.to_csv(folder / f"{data}.csv", index=False)
        (folder / "cases.json").write_text(json.dumps({name: asdict(case) for name, case in CASES.items()}))
        subprocess.run(["Rscript", HERE / "freeze.R", folder, HERE / "frozen.json"], check=True)


if __name__ == "__main__":
    main()
