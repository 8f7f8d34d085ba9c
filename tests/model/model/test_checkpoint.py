import json
import pickle

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from visionair_model.errors import InputError
from visionair_model.model.checkpoint import Checkpoint
from visionair_model.model.spec import CURRENT


@pytest.fixture
def saved(tmp_path):
    Checkpoint.load().save(path := tmp_path / "mine.safetensors")
    return path


def about(path):
    with safe_open(path, "np") as file:
        return json.loads(file.metadata()["visionair"])


def test_the_file_is_plain_safetensors_that_describes_itself(saved):
    assert about(saved)["format"] == 3
    assert about(saved)["widths"] == list(CURRENT.widths)
    assert about(saved)["feature_version"] == CURRENT.feature_version
    assert [name for name, *_ in about(saved)["inputs"]] == list(CURRENT.inputs.names)
    assert about(saved)["provenance"]["method"] == "central training"
    assert Checkpoint.load(saved).to_bytes() == saved.read_bytes()


def test_the_starter_names_its_data_and_no_folder_of_its_builder():
    provenance = Checkpoint.load().provenance
    assert [entry.split()[0] for entry in provenance.real_data] == [
        "milan/manifest.csv",
        "milan/unlabelled.csv",
        "india-nepal/manifest.csv",
    ]
    assert provenance.rendered_data


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda tensors, about: about.update(format=4), "format 4.*upgrade"),
        (lambda tensors, about: about["inputs"].append(["ozone", 0, 1]), r"other inputs \(ozone\)"),
        (lambda tensors, about: about["inputs"][1].__setitem__(2, 9), r"inputs \(contrast\)"),
        (
            lambda tensors, about: about["inputs"].append(about["inputs"][0]),
            "not a VisionAir model",
        ),
        (lambda tensors, about: about.update(feature_version=99), "features of format 99.*upgrade"),
        (lambda tensors, about: about.update(widths=[9, 9]), "first_kernel does not fit"),
        (lambda tensors, about: about.update(widths=[10**9, 9]), "each of 1 to 64 units"),
        (lambda tensors, about: about.update(widths=[1.5, 9]), "not a VisionAir model"),
        (lambda tensors, about: about.update(provenance=[]), "not a VisionAir model"),
        (lambda tensors, about: tensors.pop("second_kernel"), "second_kernel does not fit"),
        (lambda tensors, about: tensors.update(first_bias=np.zeros(3)), "first_bias does not fit"),
        (lambda tensors, about: tensors["direct_bias"].fill(np.nan), "direct_bias holds"),
        (lambda tensors, about: tensors["counts.inputs"].fill(-1), "counts.inputs holds"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_by_name(saved, spoil, cause):
    tensors, described = {k: v.copy() for k, v in load_file(saved).items()}, about(saved)
    spoil(tensors, described)
    save_file(tensors, saved, {"visionair": json.dumps(described)})
    with pytest.raises(InputError, match=f"mine.safetensors: .*{cause}"):
        Checkpoint.load(saved)


def test_other_files_are_refused(saved):
    whole = saved.read_bytes()
    save_file({"weight": np.zeros(3)}, saved)
    for content in (saved.read_bytes(), b"", whole[:-1], whole[:100], pickle.dumps({})):
        saved.write_bytes(content)
        with pytest.raises(InputError, match="not a VisionAir model"):
            Checkpoint.load(saved)
