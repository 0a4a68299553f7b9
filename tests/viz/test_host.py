"""The explorer under a page's own host, which runs the model somewhere else."""

import json
import pickle
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from minitransformer import reference
from minitransformer.checkpoints import load_tokenizer
from minitransformer.text import SENTENCE
from minitransformer.viz.explorer.assets import PAGE_SCRIPT, SCRIPT, WEB
from minitransformer.viz.explorer.page import render_page
from minitransformer.viz.explorer.reading import Reader
from minitransformer.viz.explorer.scene import describe, open_scene
from tests.commands import ROOT

pytestmark = pytest.mark.slow

# These two packages' __init__.py files import everything, so they are passed over.
WITH_ONLY_NUMPY = """
import pickle, sys, types
sys.modules.update(dict.fromkeys(["tokenizers", "safetensors", "regex", "matplotlib"]))
for name in "viz", "reference":
    package = sys.modules[f"minitransformer.{name}"] = types.ModuleType(name)
    package.__path__ = [f"minitransformer/{name}"]
from minitransformer.viz.explorer.scene import scene_from_ids
pickle.dump(scene_from_ids(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
"""

HOST = """
const load = (source) => import(`data:text/javascript,${encodeURIComponent(source)}`);
const [{ render }, { pageHost, readSaved }] = await Promise.all(SOURCES.map(load));
const saved = readSaved(document.getElementById("state").textContent);
window.host = pageHost({ ...saved, head: [1, 5] }, (request) => (window.asked = request));
render({ model: host, el: document.querySelector("main") });
"""


def test_ids_and_spans_give_the_same_scene_with_only_numpy(minilm):
    texts, tokenizer = (SENTENCE, "它 was late"), load_tokenizer(minilm)
    sentences = [
        {name: getattr(tokens, name) for name in ("text", "ids", "labels", "spans")}
        for tokens in map(tokenizer.encode, texts)
    ]
    arguments = reference.load(minilm), "all-MiniLM-L6-v2", sentences, {"head": 3}
    done = subprocess.run(
        [sys.executable, "-c", WITH_ONLY_NUMPY],
        input=pickle.dumps(arguments),
        stdout=subprocess.PIPE,
        cwd=ROOT,
        check=True,
    )
    assert pickle.loads(done.stdout) == describe(
        *open_scene(Reader(minilm), *texts, head=3)
    )


def test_a_host_shares_the_head_takes_requests_and_reports_progress(browser, minilm):
    sources = [SCRIPT, (WEB / "host.js").read_text("utf-8")]
    script = HOST.replace("SOURCES", json.dumps(sources))
    page = browser.new_page(bypass_csp=True)  # a saved page may import nothing
    scene = describe(*open_scene(Reader(minilm), SENTENCE))
    page.set_content(render_page(scene).replace(PAGE_SCRIPT, script))
    opened = page.locator(".mt-thumbnail[aria-pressed=true]")
    expect(opened).to_have_accessible_name("layer 1, head 5")
    page.get_by_label("layer 3, head 7", exact=True).click()
    assert page.evaluate("host.get('head')") == [3, 7]
    for head in [2, 0], [9, 0], ["x"]:  # one that the model lacks is passed over
        page.evaluate(f"host.set('head', {json.dumps(head)})")
        expect(opened).to_have_accessible_name("layer 2, head 0")

    page.get_by_label("Sentence").fill("It rains.")
    page.keyboard.press("Enter")
    asked = page.evaluate("asked")
    assert (asked["text"], asked["compare"], asked["layer"]) == ("It rains.", None, 2)
    page.evaluate("host.emit('msg:custom', {progress: '<b>3 of 60 MB'})")
    expect(page.get_by_role("status")).to_have_text("<b>3 of 60 MB")
