import numpy as np
import pytest

import symglm as sg


def test_an_instance_is_never_saved_over_its_weights(tmp_path):
    np.savez(path := tmp_path / "w.npz", np.eye(2))
    instance = sg.sample(sg.Model("normal()", [sg.Layer("z", weights={"matrix": path})], noise=1), 2)
    with pytest.raises(sg.InputError, match="would overwrite the input"):
        instance.save(path)
