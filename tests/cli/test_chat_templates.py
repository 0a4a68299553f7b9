"""Small templates with the habits of published ones. `transformers` is the oracle."""

import json
from dataclasses import replace

import numpy as np
import pytest
import tokenizers
import transformers

from minitransformer import InputError, checkpoints, pytorch, text
from minitransformer.checkpoints.tokenizer import Tokenizer
from minitransformer.cli.generate import generate
from minitransformer.common.files import locked
from minitransformer.runs.finetuning import run as running
from minitransformer.runs.finetuning.chats import read_chats
from minitransformer.runs.finetuning.examples import encode_chats
from tests.cli.test_finetune import BYTES, CHATML, finetune, format_of, line, write

OPENING = "{% if add_generation_prompt %}<assistant>{% endif %}"
TEMPLATES = {
    "simple": CHATML,
    "no system": CHATML.replace("in messages", "in messages if m.role != 'system'"),
    "late system": (  # it writes the system message only if a user's comes last
        "{% for m in messages if m.role != 'system' %}{% if m.role == 'user' %}"
        "[{{ messages[0].content ~ ': ' if loop.last and messages[0].role == 'system' }}"
        "{{ m.content }}]{% else %} {{ m.content | trim }}<end>{% endif %}{% endfor %}"
    ),
    "last reasoning": (
        "{% for m in messages %}<{{ m.role }}>{% if loop.last and m.role == 'assistant' %}"
        "<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}<end>"
        "{% endfor %}" + OPENING
    ),
    "no reasoning": CHATML.replace("m.content", "m.content.split('</think>')[-1]"),
    "open reasoning": CHATML.replace(
        "m.content", "m.content.split('</think>')[-1]"
    ).replace("<assistant>", "<assistant><think>\n"),
    "tools": (  # a call takes the place of the text, and only the first one is written
        "{{ tools | tojson if tools }}{{ style }}{% for m in messages %}<{{ m.role }}>"
        "{% if 'tool_calls' in m %}{{ m.tool_calls[0].function | tojson }}<eos>"
        "{% else %}{{ m.content }}<end>{% endif %}{% endfor %}" + OPENING
    ),
    "calls without text": CHATML.replace(
        "m.content", "m.tool_calls[0].function.name if m.content is none else m.content"
    ),
    "open end": "{% for m in messages %}{{ '<eos>' if m.role == 'user' else '>' }}"
    "{{ m.content }}{% endfor %}{{ '>' if add_generation_prompt }}",
}
CALL = {"function": {"name": "add", "arguments": {"a": 1}}}
WRITTEN_CALL = json.dumps(CALL["function"])
THOUGHT = "<think>\nhm\n</think>\n\nb"


def user(content="a", **keys):
    return {"role": "user", "content": content, **keys}


def reply(content="b", **keys):
    return {"role": "assistant", "content": content, **keys}


SYSTEM = {"role": "system", "content": "s"}


def chat_model(folder, name, **changes):
    """Its config names <eos> alone, though most of the templates end a reply in <end>."""
    config = replace(BYTES, vocab_size=258, context=300, end_tokens=(257,), **changes)
    pytorch.save(pytorch.build(config, 0), folder, text.BPE([]))
    inner = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    inner.add_special_tokens(["<end>", "<eos>"])
    inner.save(str(folder / "tokenizer.json"))
    settings = {"chat_template": TEMPLATES[name]}
    write(folder / "tokenizer_config.json", [json.dumps(settings)])
    return folder


def learned(folder, name, messages, **others):
    """Each prompt with the text that the loss covers after it, and the notes."""
    form, notes = format_of(chat_model(folder / "model", name)), []
    path = write(folder / "chats.jsonl", [json.dumps({"messages": messages, **others})])
    found = []
    for example in encode_chats(read_chats(path), form, 300, False, notes.append)[1]:
        edges = np.flatnonzero(np.diff([*example.is_reply, False])) + 1
        for start, stop in edges.reshape(-1, 2):
            parts = example.ids[:start], example.ids[start:stop]
            found.append(tuple(map(form.tokenizer.decode, parts)))
    return found, " ".join(notes)


@pytest.mark.parametrize(
    ("name", "messages", "others", "replies"),
    [
        ("simple", [user(), reply("x", weight=0), user(), reply()], {}, ["b<end>"]),
        ("simple", [user(), reply(weight=1.0)], {"system": "s"}, ["b<end>"]),
        ("late system", [SYSTEM, *[user(), reply("b ")] * 2], {}, [" b<end>"] * 2),
        (
            "last reasoning",
            [user(), reply(reasoning_content="hm"), user(), reply()],
            {},
            ["<think>hm</think>b<end>", "<think></think>b<end>"],
        ),
        ("no reasoning", [user(), reply(THOUGHT)] * 2, {}, [THOUGHT + "<end>"] * 2),
        ("open reasoning", [user(), reply(THOUGHT)], {}, ["hm\n</think>\n\nb<end>"]),
        ("open reasoning", [user(), reply()], {}, ["\n</think>\n\nb<end>"]),
        (
            "tools",
            [user(), reply(None, tool_calls=[CALL]), user(role="tool"), reply()],
            {"tools": [CALL], "chat_template_kwargs": {"style": "brief"}},
            [WRITTEN_CALL + "<eos>", "b<end>"],
        ),
        (
            "calls without text",
            [user(), reply(None, tool_calls=[CALL])],
            {},
            ["add<end>"],
        ),
        ("open end", [user(), reply()] * 2, {}, ["b<eos>"] * 2),
    ],
)
def test_each_reply_is_learned_after_the_prompt_that_transformers_writes(
    tmp_path, name, messages, others, replies
):
    found, _ = learned(tmp_path, name, messages, **others)
    oracle = transformers.PreTrainedTokenizerFast.from_pretrained(tmp_path / "model")
    messages = [SYSTEM] * ("system" in others) + messages
    options = {"tools": others.get("tools"), **others.get("chat_template_kwargs", {})}
    prompts = [
        oracle.apply_chat_template(
            messages[:n], tokenize=False, add_generation_prompt=True, **options
        )
        for n, each in enumerate(messages)
        if each["role"] == "assistant" and each.get("weight", 1)
    ]
    assert found == list(zip(prompts, replies, strict=True))


def test_a_key_without_a_value_counts_as_absent(tmp_path):
    chat = [user(weight=None), reply(tool_calls=None)]
    found = learned(tmp_path, "tools", chat, tools=[], system="")
    assert found == ([("<user>a<end><assistant>", "b<end>")], "")


def test_keys_and_replies_that_are_not_learned_are_reported(tmp_path):
    chat = [user(name="Ada"), reply(weight=0), user(), reply(), user(), reply(weight=0)]
    found, notes = learned(tmp_path, "simple", chat, id=7)
    assert len(found) == 1
    for part in (
        '"name" is not used',
        '"id" is not used',
        '"weight" 0',
        "after the last",
    ):
        assert part in notes


TEXT_CALL = {"function": {"name": "add", "arguments": '{"a": 1}'}}


@pytest.mark.parametrize(
    ("name", "last", "others", "cause"),
    [
        (
            "simple",
            reply(reasoning_content="hm"),
            {},
            '"reasoning_content" of message 2',
        ),
        ("simple", reply(tool_calls=[CALL]), {}, '"tool_calls" of message 2'),
        ("simple", reply(None, tool_calls=[CALL]), {}, '"tool_calls" of message 2'),
        ("simple", reply(), {"tools": [CALL]}, 'not write the "tools"'),
        ("simple", reply(), {"system": ["s"]}, '"system" is not a text'),
        ("simple", reply(), {"weight": 0}, 'whole chat cannot have a "weight"'),
        ("simple", reply(weight=0.5), {}, '"weight" 0.5'),
        ("simple", reply(weight=0), {}, "nothing to learn"),
        ("no system", reply(), {"system": "s"}, 'not write .*"system"'),
        ("tools", reply(tool_calls=[CALL]), {}, '"content" of message 2'),
        (
            "tools",
            reply(None, tool_calls=[CALL, CALL]),
            {},
            '"tool_calls" of message 2',
        ),
        ("tools", reply(None, tool_calls=[TEXT_CALL]), {}, '"arguments".*quotes again'),
    ],
)
def test_what_cannot_be_learned_as_it_is_meant_is_refused_by_name(
    tmp_path, name, last, others, cause
):
    with pytest.raises(InputError, match=f"line 1.*{cause}"):
        learned(tmp_path, name, [user(), last], **others)


def test_a_key_that_occurs_twice_is_refused(tmp_path):
    path = write(
        tmp_path / "chats.jsonl", [line("a", "b", "c", "d").replace("}, {", ", ")]
    )
    with pytest.raises(InputError, match='line 1.*"role" occurs twice'):
        read_chats(path)


def test_a_huge_chat_is_left_out_before_it_is_tokenised(tmp_path, monkeypatch):
    form, lengths, ids = (
        format_of(chat_model(tmp_path / "m", "simple")),
        [],
        Tokenizer.ids,
    )
    monkeypatch.setattr(
        Tokenizer, "ids", lambda *given: lengths.append(len(given[1])) or ids(*given)
    )
    path = write(tmp_path / "chats.jsonl", [line("a", "b"), line("c" * 10_000, "d")])
    assert list(encode_chats(read_chats(path), form, 50, True, print)) == [1]
    assert max(lengths) < 50


def test_a_damaged_template_file_is_not_replaced_by_the_plain_template(tmp_path):
    write(
        chat_model(tmp_path, "simple") / "tokenizer_config.json", ['{"chat_template": ']
    )
    with pytest.raises(InputError, match="tokenizer_config.json as JSON"):
        format_of(tmp_path)


@pytest.mark.parametrize("lookup", [False, True])
def test_generate_stops_where_the_template_ends_a_reply(tmp_path, capsys, lookup):
    norm = replace(BYTES.norm, placement="pre")
    model = pytorch.load(chat_model(tmp_path, "simple", norm=norm), "cpu")
    weights = pytorch.get_weights(model)
    weights["stack.final_norm.gain"][:], weights["stack.final_norm.bias"][:] = 0, 1
    weights["tokens.weight"][256] = 9  # <end> is always the most likely
    pytorch.set_weights(model, weights)
    pytorch.save(model, tmp_path / "ending", checkpoints.load_tokenizer(tmp_path))
    for chat, expected in (False, "<end><end>"), (True, ""):
        generate("a", str(tmp_path / "ending"), max_tokens=2, chat=chat, lookup=lookup)
        assert capsys.readouterr().out == expected


@pytest.fixture
def chats(tmp_path):
    return write(tmp_path / "chats.jsonl", [line(f"{n}?", "no") for n in range(10)])


@pytest.mark.parametrize("tied", [True, False])
def test_an_end_token_that_the_config_lacks_has_its_row_trained_and_merged(
    chats, tmp_path, monkeypatch, tied
):
    base = chat_model(
        tmp_path / "m", "simple", readout=replace(BYTES.readout, tied=tied)
    )
    train, logits, ids = running.train_in, [], [[1, 256, 2]]

    def train_and_look(out, trainer, *others):
        progress = train(out, trainer, *others)
        logits.append(trainer.model(ids).logits.detach())
        return progress

    monkeypatch.setattr(running, "train_in", train_and_look)
    for _ in range(2):  # the second time, from the stored state
        finetune(chats, base, tmp_path / "out", learning_rate=0.05)
    old, new = (pytorch.load(each, "cpu") for each in (base, tmp_path / "out"))
    assert len(logits) == 2
    assert all(np.allclose(new(ids).logits.detach(), e, atol=1e-4) for e in logits)
    before, after = ((m.readout.table or m.tokens).weight for m in (old, new))
    assert (before != after).any(dim=1).nonzero().tolist() == [[256]]


def test_a_run_does_not_resume_with_other_weights_on_its_replies(tmp_path):
    base = chat_model(tmp_path / "m", "simple")

    def run(weight):
        chats = [[user(n), reply(weight=weight), user(), reply()] for n in "xyz"]
        lines = [json.dumps({"messages": each}) for each in chats]
        finetune(write(tmp_path / "chats.jsonl", lines), base, tmp_path / "out")

    run(1)
    with pytest.raises(InputError, match="different set of chats"):
        run(0)


def test_a_second_run_in_one_folder_is_refused(chats, tmp_path):
    base, out = chat_model(tmp_path / "m", "simple"), tmp_path / "out"
    with locked(out), pytest.raises(InputError, match="Another run is using"):
        finetune(chats, base, out)
    assert not (out / "run.json").exists()
