import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from minitransformer.checkpoints import load_tokenizer
from minitransformer.checkpoints.hub import GPT2, T5
from minitransformer.text import SENTENCE
from minitransformer.viz.explorer.reading import Reader
from tests.commands import command, refusal, run
from tests.downloads import fetch


def test_the_table_names_the_head_that_links_it_to_server(minilm):
    lines = command("attend", "--token", "it").splitlines()
    (server,) = [line for line in lines if line.split()[0] == "server"]
    assert "0.43 (layer 4, head 4)" in server


def test_json_holds_every_weight(minilm, tmp_path):
    command("attend", SENTENCE, "--out", tmp_path / "x.json")
    saved = json.loads((tmp_path / "x.json").read_bytes())
    attention, it = np.array(saved["attention"]), saved["tokens"].index("it")
    assert attention.shape == (6, 12, 13, 13)
    assert np.allclose(attention.sum(axis=-1), 1, atol=1e-5)
    assert attention[4, 4, it, saved["tokens"].index("server")] == pytest.approx(
        0.43, abs=0.01
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["cross", "encoder", "decoder"])
def test_json_holds_the_attention_of_t5_as_transformers_has_it(tmp_path, kind):
    fetch(T5)
    source = f"translate English to German: {SENTENCE}"
    command(
        "attend",
        source,
        "--model",
        T5,
        "--attention",
        kind,
        "--out",
        tmp_path / "x.json",
    )
    saved = json.loads((tmp_path / "x.json").read_bytes())
    oracle = transformers.T5ForConditionalGeneration.from_pretrained(
        fetch(T5), attn_implementation="eager"
    )
    ids = torch.tensor([load_tokenizer(T5).encode(source).ids])
    written = oracle.generate(ids, max_new_tokens=60)[:, :-1]
    result = oracle(ids, decoder_input_ids=written, output_attentions=True)
    expected = torch.cat(result[f"{kind}_attentions"]).detach()
    np.testing.assert_allclose(saved["attention"], expected, atol=1e-4)
    assert len(saved["tokens"]) == expected.shape[3]
    assert len(saved.get("query_tokens", saved["tokens"])) == expected.shape[2]


@pytest.mark.slow
def test_two_sentences_get_a_grid_and_a_ranking_in_the_table_and_in_json(minilm):
    arguments = "attend", "--compare", SENTENCE.replace("overloaded", "malformed")
    saved = json.loads(command(*arguments, "--json"))
    change = np.subtract(saved["compare"]["attention"], saved["attention"])
    distances, difference = np.abs(change).sum(axis=-1) / 2, saved["difference"]
    assert difference["measure"] == "total variation distance"
    assert np.allclose(difference["distance"], distances.mean(axis=-1), atol=1e-4)
    ranked = [distances[h["layer"], h["head"]].mean() for h in difference["ranking"]]
    assert len(ranked) == 72 and np.diff(ranked).max() < 1e-4

    table, _, top = command(*arguments, "--token", "it").partition("differ most")
    grid = [row.split()[2:] for row in table.splitlines() if row.startswith(" layer")]
    assert np.allclose(np.array(grid, float), distances[..., 7], atol=0.0051)
    layer, head = divmod(distances[..., 7].argmax(), 12)
    assert top.splitlines()[2].startswith(f" layer {layer}, head {head} ")


@pytest.mark.slow
def test_a_causal_model_cannot_differ_before_the_changed_word():
    arguments = "so it was bad", "--compare", "so it was good", "--token", "it"
    assert "0 in every head" in command("attend", *arguments, "--model", fetch(GPT2))


@pytest.mark.slow
def test_a_chinese_word_is_found_among_the_bytes_of_gpt2():
    arguments = "服务器拒绝了请求因为它过载了", "--model", fetch(GPT2), "--token", "它"
    table = command("attend", *arguments)
    assert 'What "·它 1/2" attends to' in table and "\\x" not in table


def test_a_picture_takes_dollars_and_other_scripts_without_a_warning(minilm, tmp_path):
    arguments = (
        "attend",
        "$x^$ 中 \\frac",
        "--compare",
        "it",
        "--out",
        tmp_path / "x.png",
    )
    done = run(*arguments)
    assert done.returncode == 0 and "Warning" not in done.stderr
    assert Image.open(tmp_path / "x.png").width > 800


def test_a_console_without_unicode_gets_the_table_and_markup_stays_text(minilm):
    table = command("attend", "[red] 中 overloaded", env={"PYTHONIOENCODING": "ascii"})
    assert "\\u4e2d" in table and "[CLS]" in table


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([""], "empty"),
        (["\u200b"], "empty"),
        (["word " * 159], "161 tokens; the explorer shows at most 160"),
        (["x" * 20_000], "20,000 characters"),
        (["--token", "cat"], "'cat' is not in the sentence"),
        (["--layer", "6"], "no layer 6"),
        (["--out", "x.pdf"], ".html, .png or .json"),
        (["--out", "missing/x.html"], "no folder missing"),
        (["--model", "./missing"], "not a folder"),
        (["--attention", "cross"], "for encoder-decoders"),
        (["--tokn", "it"], "No such option"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_gets_one_line(minilm, tmp_path, arguments, cause):
    assert cause in refusal("attend", *arguments, cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_a_pair_of_sentences_has_two_segments_as_in_transformers(minilm):
    first, second, folder = "The server refused.", "It was busy.", fetch(minilm)
    inputs = transformers.PreTrainedTokenizerFast.from_pretrained(folder)(
        first, second, return_token_type_ids=True, return_tensors="pt"
    )
    oracle = transformers.AutoModel.from_pretrained(folder, attn_implementation="eager")
    expected = torch.cat(oracle(**inputs, output_attentions=True).attentions).detach()
    flagged = command("attend", first, "--pair", second, "--json")
    assert np.abs(json.loads(flagged)["attention"] - expected.numpy()).max() < 1e-4
    (typed,) = Reader(minilm).read(f"{first}[SEP]{second}")
    assert np.abs(typed.weights - expected.numpy()).max() < 1e-4
    assert np.flatnonzero(typed.tokens.special).tolist() == [0, 5, 10]
    fetch(GPT2, ("config.json", "tokenizer.json"))
    assert "has no [SEP]" in refusal("attend", "--pair", second, "--model", GPT2)


def test_a_cut_off_weights_file_gets_one_line(minilm, tmp_path):
    weights = shutil.copytree(fetch(minilm), tmp_path / "m") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:1_000_000])
    assert "model.safetensors is cut off" in refusal(
        "attend", "--model", tmp_path / "m"
    )


def test_without_network_the_line_says_how_to_get_the_model(offline):
    line = refusal("attend", env=offline)
    assert "cannot be reached" in line and "minitransformer download" in line


@pytest.mark.slow
def test_a_copy_of_the_download_folder_works_without_network(minilm, offline, tmp_path):
    said = command(
        "download", "--chapter", 2, env={"HF_HUB_CACHE": str(tmp_path / "a")}
    )
    assert "91 MB" in said and str(tmp_path / "a") in said
    shutil.copytree(
        tmp_path / "a", offline["HF_HUB_CACHE"]
    )  # as onto a stick: no links
    shutil.rmtree(tmp_path / "a")
    assert "server" in command("attend", env=offline)
