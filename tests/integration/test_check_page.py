"""The page of `check --html`, used in headless Chromium as a person would use it."""

import itertools
import shlex
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import anysize
from tests.support.command import anysize_command
from tests.support.data import real_model
from tests.support.models import make_model, node, pyramid, random, save
from tests.support.offline import offline

FREE = {"x": ["N", 1, "H", "W"]}
WHOLLY = 0.999  # Chromium rounds the share of an element that is in view.


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    chromium = shutil.which("chromium") or pytest.skip("needs Chromium")
    launcher = tmp_path_factory.mktemp("browser") / "chromium"
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join([*offline(), chromium])} "$@"\n')
    launcher.chmod(0o755)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=launcher, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens a model's page. Afterwards, the page must have had no error and asked for no other file."""
    page, faults = browser.new_page(viewport={"width": 1400, "height": 900}), []
    page.set_default_timeout(120_000)
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda message: message.type != "error" or faults.append(message))
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request))

    def open_page(model, *arguments):
        source = model.SerializeToString() if hasattr(model, "SerializeToString") else model
        anysize.check(source, *arguments, html=tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield open_page
    page.close()
    assert faults == []


def try_size(page, **lengths):
    for name, length in lengths.items():
        page.fill(f"#fields input[name={name}]", str(length))
    return page.inner_text("#verdict")


def long_frozen_model(shape):
    """Many screens long: 'r0' to 'r40', the Reshape 'flat' to a constant shape, then 'r41' to 'r80'."""
    nodes = [node("Relu", f"r{i}", f"r{i + 1}") for i in range(80)]
    nodes[40] = node("Reshape", "r40 target", "r41", name="flat")
    return make_model(nodes, {"r0": shape}, ["r80"], {"target": np.int64([1, 2, 36])})


def box_named(page, name):
    return page.locator(f".node:has(.name:text-is('{name}'))").last


def point_in(page, selector, down=0.5):
    box = page.locator(selector).bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] * down


def view_middle(page):
    """How far down the graph the view is, as a fraction. The overview's frame must come to show the same."""
    middle = page.eval_on_selector(
        "#viewport", "(view) => (view.scrollTop + view.clientHeight / 2) / view.scrollHeight"
    )
    page.evaluate("new Promise(requestAnimationFrame)")
    assert point_in(page, "#overview-frame")[1] == pytest.approx(point_in(page, "#overview-picture", middle)[1], abs=1)
    return middle


def test_each_edge_has_its_formula_and_a_tried_size_its_numbers(show):
    page = show(pyramid(), (1, 3, 8, 12))
    assert "[N, 6, ceil(H/4), ceil(W/4)]" in page.locator(".formula").all_text_contents()
    assert "output: 1x6x8x12" in page.inner_text("#verdict")
    assert "output: 2x6x40x12" in try_size(page, N=2, H=40)
    assert "2x6x10x3" in page.locator(".numbers").all_text_contents()
    assert "must be a whole number" in try_size(page, H="")


def test_a_size_that_fails_marks_the_node_and_offers_the_nearest(show):
    page = show(pyramid())
    expect(page.locator(".selected, .mark")).to_have_count(0)
    assert "Add 'join' joins heights 10 and 12" in try_size(page, H=10, W=16)
    expect(page.locator(".node.failing .name")).to_have_text("join")
    expect(page.locator(".mark.failing")).to_have_attribute("title", "Add 'join'")
    assert page.locator("#verdict button").all_text_contents() == ["8", "12"]
    page.click("#verdict button >> text=12")
    assert "1x6x12x16" in page.inner_text("#verdict")
    expect(page.locator(".node.failing, .mark")).to_have_count(0)


def test_the_map_paints_the_sizes_that_the_engine_takes(show):
    model = real_model("ppocrv4_det_dynamic")
    page, engine = show(model, (1, 3, 64, 64)), anysize.load(model)
    painted = page.evaluate("""() => {
        const pen = document.getElementById("map").getContext("2d");
        const { left, top } = MAP_MARGIN;
        const isDark = (h, w) => pen.getImageData(left + 3 * w + 1, top + 3 * h + 1, 1, 1).data[0] < 99;
        return Array.from({ length: 128 }, (_, h) => [isDark(h, 94), isDark(h, 100)]);
    }""")

    def works(height, width):
        try:
            return bool(engine.output_shapes((1, 3, height, width)))
        except anysize.ShapeError:
            return False

    assert painted == [[works(height, 94), works(height, 100)] for height in range(128)]
    page.click("#map", position={"x": 36 + 3 * 96 + 1, "y": 18 + 3 * 32 + 1})
    assert "1x1x32x96" in page.inner_text("#verdict")


def test_float_arithmetic_on_sizes_rounds_as_in_the_engine(show):
    doubling = make_model(
        [node("Resize", ["x", "", "by"], "y", name="up")], FREE, ["y"], {"by": np.float32([1, 1, 2, 2])}
    )
    page = show(bytes(anysize.unfreeze(doubling.SerializeToString(), resize={"up": "longest:1024"})))
    for height, width in [(49, 20), (300, 700), (2048, 2000)]:
        scale = 1024 / max(height, width)
        assert f"y: 1x1x{int(height * scale)}x{int(width * scale)}" in try_size(page, H=height, W=width)


def test_frozen_nodes_and_their_findings_lead_to_each_other(show):
    nodes = [
        *(node("Relu", f"r{i}", f"r{i + 1}") for i in range(40)),
        node("Reshape", "r40 target", "y", name="flat"),
    ]
    page = show(make_model(nodes, {"r0": [1, 2, 6, 6]}, ["y"], {"target": np.int64([1, 2, 36])}))
    assert page.locator(".node.frozen .name").all_text_contents() == ["r0", "flat"]
    expect(page.locator(".node.frozen").last).not_to_be_in_viewport()
    page.click(".finding >> text=Reshape 'flat'")
    expect(page.locator(".node.frozen.selected")).to_be_in_viewport()
    page.locator(".node.frozen").first.click()
    expect(page.locator(".finding.selected")).to_contain_text("input 'r0' has the fixed size")


def test_the_page_opens_at_the_first_finding(show):
    page = show(long_frozen_model(["N", 2, "H", "W"]))
    expect(page.locator(".node.selected .name")).to_have_text("flat")
    expect(page.locator(".node.selected")).to_be_in_viewport(ratio=WHOLLY)
    expect(page.locator(".finding").first).to_have_class("finding selected")
    expect(page.locator(".finding.selected")).to_be_in_viewport()
    page.check("#show-all")
    expect(page.locator(".node.selected")).to_be_in_viewport(ratio=WHOLLY)


def test_an_error_with_no_node_opens_at_the_failing_node_or_else_the_input(show):
    # The Div only computes sizes, but is drawn because it can fail.
    nodes = [node("Shape", "x", "s"), node("Sub", "s five", "d"), node("Div", "five d", "y", name="share")]
    page = show(make_model(nodes, FREE, ["y"], {"five": np.int64([5])}), (1, 1, 5, 6))
    expect(page.locator(".node.failing.selected .name")).to_have_text("share")
    expect(page.locator("#show-all")).not_to_be_checked()
    page = show(pyramid(), (1, 3))
    expect(page.locator(".finding.is-error")).to_be_in_viewport()
    expect(page.locator(".node").first).to_be_in_viewport(ratio=WHOLLY)
    expect(page.locator(".selected")).to_have_count(0)


def test_a_click_or_a_drag_in_the_overview_moves_the_view(show):
    page = show(long_frozen_model([1, 2, 6, 6]))
    page.mouse.click(*point_in(page, "#overview-picture", 0.75))
    assert view_middle(page) == pytest.approx(0.75, abs=0.005)

    # The frame is taken near its edge, and must not jump to put its middle under the pointer.
    x, y = point_in(page, "#overview-frame", 0.1)
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x - 300, y - page.locator("#overview-picture").bounding_box()["height"] / 2)
    page.mouse.up()
    page.mouse.move(x, y)
    assert view_middle(page) == pytest.approx(0.25, abs=0.005)

    frame_height = page.locator("#overview-frame").bounding_box()["height"]
    page.click("#zoom-out")
    assert view_middle(page) == pytest.approx(0.25, abs=0.005)
    assert page.locator("#overview-frame").bounding_box()["height"] > 1.3 * frame_height

    x, y = point_in(page, ".mark[title*=flat]")
    assert (x, y) == pytest.approx(point_in(page, "#overview-picture"), abs=5)
    page.mouse.click(x + 8, y)
    expect(page.locator(".node.selected .name")).to_have_text("flat")
    expect(page.locator(".node.selected")).to_be_in_viewport(ratio=WHOLLY)


def test_the_overview_works_by_keyboard_in_a_narrow_window(show):
    page = show(long_frozen_model([1, 2, 6, 6]))
    page.set_viewport_size({"width": 360, "height": 640})
    page.reload()
    expect(page.locator(".node.selected")).to_be_in_viewport(ratio=WHOLLY)
    expect(page.locator("#overview-picture")).to_be_in_viewport(ratio=WHOLLY)
    page.focus("#overview")
    for key, name in [("Enter", "flat"), ("Enter", "r0"), ("Shift+Enter", "flat")]:
        page.keyboard.press(key)
        expect(page.locator(".node.selected .name")).to_have_text(name)
        expect(page.locator(".node.selected")).to_be_in_viewport(ratio=WHOLLY)
    places = []
    for key in ["ArrowDown", "PageUp", "PageDown"]:
        page.keyboard.press(key)
        places.append(view_middle(page))
    assert places[1] < 0.5 < places[0] == pytest.approx(places[2], abs=0.001)
    for key, name, percent in [("End", "r80", "100"), ("Home", "r0", "0")]:
        page.keyboard.press(key)
        expect(box_named(page, name)).to_be_in_viewport(ratio=WHOLLY)
        expect(page.locator("#overview")).to_have_attribute("aria-valuenow", percent)
    page.click("#to-report")
    expect(page.locator("#title")).to_be_in_viewport()


def test_names_from_the_model_stay_text(show):
    name = "</script><!--<img src=x onerror=alert(1)>&amp;\u2028\"'猫{}"
    nodes = [node("Reshape", [name, "target"], [name + "!"], name=name)]
    page = show(make_model(nodes, {name: [1, 2, 6, 6]}, [name + "!"], {"target": np.int64([1, 72])}))
    page.click(".finding a >> nth=1")
    shown = name.replace("\u2028", "\\u2028")
    assert f"Reshape '{shown}'" in page.text_content("#details")
    assert page.get_attribute(".mark.selected", "title") == f"Reshape '{shown}'"
    assert page.locator("img").count() == 0


def test_two_thousand_nodes_can_be_searched_and_none_overlap(show):
    nodes = []
    for i in range(500):
        nodes.append(node("Conv", f"t{i} w", f"a{i}", name=f"block{i}/conv", pads=[1] * 4))
        nodes += [node("Relu", f"a{i}", f"b{i}"), node("Sigmoid", f"t{i // 50 * 50}", f"c{i}")]
        nodes.append(node("Sum", f"t{i} b{i} c{i}", f"t{i + 1}"))
    page = show(make_model(nodes, {"t0": FREE["x"]}, ["t500"], {"w": random(1, 1, 3, 3)}))
    boxes = page.evaluate("""() => [...document.querySelectorAll(".node rect")]
        .map((box) => box.getBoundingClientRect()).map(({ top, left, right }) => [top, left, right])""")
    boxes.sort()
    assert len(boxes) == 2002
    assert all(a[0] != b[0] or a[2] < b[1] for a, b in itertools.pairwise(boxes))
    page.fill("#search", "block437/")
    expect(page.locator(".node.selected .name")).to_have_text("block437/conv")
    expect(page.locator(".node.selected")).to_be_in_viewport()
    assert page.locator("#overview-frame").bounding_box()["height"] > 16
    frame_across = point_in(page, "#overview-frame")[0]
    page.press("#overview", "ArrowRight")
    assert view_middle(page) == pytest.approx(437 / 500, abs=0.005)
    assert point_in(page, "#overview-frame")[0] > frame_across + 2
    assert "t500: 1x1x77x256" in try_size(page, H=77)


def test_the_overview_draws_a_real_graph_from_end_to_end(show):
    page = show(real_model("nanodet_m_320x320"))
    painted_rows = page.eval_on_selector(
        "#overview-outline",
        """async (canvas) => {
            await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
            const row = (y) => canvas.getContext("2d").getImageData(0, y, canvas.width, 1).data;
            return Array.from({ length: canvas.height }, (_, y) => row(y).some(Boolean));
        }""",
    )
    assert len(painted_rows) > 800
    assert all(painted_rows[5:-5])
    assert page.locator(".mark.frozen").count() == page.locator(".node.frozen").count() > 30


def test_a_model_that_cannot_be_read_still_gets_its_error(show):
    page = show(make_model([node("Warp", "x", "y")], FREE, ["y"]))
    assert "Warp" in page.inner_text(".finding.is-error")
    expect(page.locator("#overview")).to_be_hidden()


def test_the_command_writes_the_page_but_never_over_the_model(tmp_path):
    path = save(pyramid(), tmp_path / "model.onnx")
    assert "no warnings" in anysize_command("check", path, "--html", tmp_path / "page.html").stdout
    anysize.check(path, html=tmp_path / "same.html")
    assert (tmp_path / "page.html").read_text() == (tmp_path / "same.html").read_text()
    assert "the model itself" in anysize_command("check", path, "--html", path, expect=2).stderr
    with pytest.raises(anysize.Error, match="the model itself"):
        anysize.check(path, html=path)
    assert path.read_bytes() == pyramid().SerializeToString()
