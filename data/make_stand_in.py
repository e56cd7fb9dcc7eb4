"""Refit the model behind `simulate_msnbc` to the real msnbc file: python data/make_stand_in.py"""

import json
from pathlib import Path

import workbench as wb
from workbench.datasets.stand_in import MODEL_FILE_NAME

if __name__ == "__main__":
    model = wb.MarkovMixture(30, end_state=True, random_state=0).fit(wb.datasets.msnbc())
    path = wb.save_model(model, Path(__file__).with_name(MODEL_FILE_NAME), overwrite=True)
    rounded_document = json.loads(path.read_text(), parse_float=lambda text: float(f"{float(text):.5g}"))
    path.write_text(json.dumps(rounded_document, separators=(",", ":")) + "\n")
