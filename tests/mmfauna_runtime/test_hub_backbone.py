import pytest
import torch
import transformers

from mmfauna_data.errors import UserError
from mmfauna_runtime.backbones import HubBackbone

TINY = {"model_type": "dinov2", "hidden_size": 16, "num_attention_heads": 2, "image_size": 28}


def test_a_cut_transformer_gives_the_layers_of_the_whole_one():
    images = torch.randn(1, 3, 42, 56, generator=torch.Generator().manual_seed(0))
    whole = transformers.AutoModel.from_pretrained("facebook/dinov2-small").eval()
    tokens = whole.layernorm(whole(images, output_hidden_states=True).hidden_states[3])
    (maps,) = HubBackbone("facebook/dinov2-small", layers=[3])(images)
    torch.testing.assert_close(maps.flatten(2).mT, tokens[:, 1:], atol=1e-4, rtol=0)


def test_a_saved_backbone_is_the_same_function(tmp_path):
    backbone = HubBackbone(architecture=TINY | {"num_hidden_layers": 2}, layers=[1, 2])
    backbone.save(tmp_path / "saved")
    images = torch.randn(2, 3, 28, 42)
    again = HubBackbone(str(tmp_path / "saved"), layers=[1, 2])
    torch.testing.assert_close(again(images), backbone(images))

    weights = tmp_path / "saved" / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(UserError, match="damaged"):
        HubBackbone(str(tmp_path / "saved"), layers=[1, 2])


def test_an_unreachable_hub_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match="hf download nobody/nothing"):
        HubBackbone("nobody/nothing")


def test_weights_load_by_their_published_names_whole_or_not_at_all():
    first, second = (
        HubBackbone(architecture=TINY | {"num_hidden_layers": 2}, layers=[2]) for _ in range(2)
    )
    published = {f"model.{name}": weight for name, weight in first.published_weights().items()}
    assert "model.encoder.layer.0.attention.attention.query.weight" in published
    second.load_state_dict(published)
    torch.testing.assert_close(second.state_dict(), first.state_dict())

    later = {name.replace("query", "asking"): weight for name, weight in published.items()}
    with pytest.raises(UserError, match="lacks 4 of the backbone's weights"):
        second.load_state_dict(later, strict=False)
