import pytest

from distimpute.errors import UserError
from distimpute.training.config import load_config


def test_later_layers_override_earlier_ones(tmp_path):
    file = tmp_path / "job.yaml"
    text = "model: [hopnet, mean]\r\nseed: 1\r\nhopnet: {width: 8, learning_rate: 1e-3}\r\n"
    file.write_text(text, encoding="utf-8-sig")
    config = load_config(file, ["hopnet.width=16", "training.steps=5"], seed=2, time_limit=3)
    assert (config.model_names(), config.seed) == (["hopnet", "mean"], 2)
    assert (config.training.steps, config.training.time_limit) == (5, 3)
    assert config.sections == {"hopnet": {"width": 16, "learning_rate": 0.001}}
    assert load_config(overrides=config.as_dict()) == config


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("hopnet.widht=3", "unknown config key 'hopnet.widht'.\nDid you mean 'hopnet.width'"),
        ("trainig.steps=3", "Did you mean 'training'"),
        ("training.steps=-1", "'training.steps' is wrong"),
        ("training.time_limit=.nan", "'training.time_limit' is wrong"),
        ("hopnet=3", "'hopnet' is wrong"),
        ("steps", "is not KEY=VALUE"),
        ("model=hopnot", "no model 'hopnot'"),
        ("model=nowhere.at:All", "cannot be imported"),
        ("model=pathlib:Path", "is no model"),
    ],
)
def test_a_mistake_is_named(setting, message):
    with pytest.raises(UserError, match=message):
        load_config(overrides=[setting])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: [", "not valid YAML"),
        ("- 1", "holds no settings"),
        ("hopnet: &a {width: *a}", "nested too deeply"),
        ("#" * 2_000_000, "too large"),
    ],
    ids=["syntax", "list", "loop", "size"],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "job.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_config(tmp_path / "job.yaml")


@pytest.mark.parametrize(("seconds", "trained"), [(None, True), (60, True), (5, False)])
def test_auto_leaves_dpgan_out_when_time_is_short(seconds, trained):
    assert ("dpgan" in load_config(time_limit=seconds).model_names(small_graphs=True)) == trained
