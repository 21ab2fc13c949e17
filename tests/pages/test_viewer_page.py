"""The viewer, in real Chromium."""

import json
import re
import shlex
import shutil

import pytest
from browser import (
    chromium,
    each,
    fits_its_width,
    labels_that_overlap,
    printed_pages,
    requested,
    serious_faults,
    show,
    texts,
    unreached_by_tab,
    until,
    wider_than_a4,
    words_broken_across_lines,
)
from common import ROOT, WAREHOUSE, run
from oracle import quietly
from selenium.webdriver import ActionChains, Keys
from viewing import ask

import detmap

FOLDER = WAREHOUSE[0].parent
RETRAINED = FOLDER / "retrained.json"
SCREENS = "", "#show=images", "#show=boxes", "#show=images&image=25", "#show=labels"
pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def driver():
    with chromium() as opened:
        yield opened


@pytest.fixture(scope="module")
def viewer():
    options = {"images": FOLDER / "images", "attributes": FOLDER / "attributes.csv"}
    with detmap.view(WAREHOUSE[0], RETRAINED, WAREHOUSE[1], **options) as running:
        yield running


def settle(driver):
    driver.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0], 20))")
    until(driver, lambda: not texts(driver, "[aria-busy=true]"))
    assert texts(driver, "#problem:not([hidden])") == []


def visit(driver, url, width=1200):
    show(driver, url, width)
    settle(driver)


def click(driver, selector):
    node = driver.find_element("xpath" if selector.startswith("//") else "css selector", selector)
    driver.execute_script("arguments[0].scrollIntoView({block: 'center'})", node)
    node.click()
    settle(driver)


def press(driver, *keys):
    ActionChains(driver).send_keys(*keys).perform()
    settle(driver)


def back(driver):
    driver.back()
    settle(driver)


def shown(driver):
    return int(texts(driver, "#summary")[0].split()[0])


def assert_journeys(driver, viewer, errors, difference):
    """Each takes at most two clicks from the first page, and Back returns there."""
    visit(driver, viewer.url)
    name, misses = next(iter(errors.to_frame("missed")["class"].value_counts().items()))
    click(driver, f"//table[@id='classes']//tr[td[1]='{name}']/td[6]/a")
    assert shown(driver) == misses and set(texts(driver, ".tile strong")) == {f"Missed: {name}"}
    assert len(texts(driver, ".tile image")) == 2 * misses  # once for each model
    back(driver)
    pair = errors.confusions[0]
    click(
        driver,
        f"//table[@id='mix-ups']//tr[td[1]='{pair.true}' and td[2]='{pair.predicted}']/td[3]/a",
    )
    assert shown(driver) == pair["count"] == len(texts(driver, ".tile"))
    back(driver)
    click(driver, "#changes a:first-child")
    assert shown(driver) == difference.images["worse"] > 0
    click(driver, ".tile")
    assert len(texts(driver, "#large .drawing")) == 2 and labels_that_overlap(driver) == []
    assert driver.get_log("browser") == []
    assert all(url.startswith(viewer.url) for url in requested(driver))


def test_journeys(driver, viewer):
    difference = quietly(detmap.diff, WAREHOUSE[0], RETRAINED, WAREHOUSE[1], bootstrap=10)
    assert_journeys(driver, viewer, detmap.find_errors(*WAREHOUSE), difference)


def test_journeys_on_real_photos(driver, detr):
    truth, models, options = detr
    errors = quietly(detmap.find_errors, truth, models[512], **options)
    difference = quietly(detmap.diff, truth, *models.values(), bootstrap=10, **options)
    with quietly(
        detmap.view, truth, *models.values(), images=truth.with_name("images"), **options
    ) as viewer:
        assert_journeys(driver, viewer, errors, difference)


def test_every_count_on_the_first_page_leads_to_as_many_boxes_or_images(driver, viewer):
    visit(driver, viewer.url)
    links = each(driver, "#totals a, #changes a, td a", "[parseInt(node.textContent), node.hash]")
    counts = [(count, address) for count, address in links if count is not None]
    assert len(counts) > 60
    for count, address in counts:
        driver.execute_script("location.hash = arguments[0]", address)
        settle(driver)
        assert shown(driver) == count, address
    visit(driver, viewer.url)
    for address in each(driver, "#findings a", "node.hash"):
        driver.execute_script("location.hash = arguments[0]", address)
        settle(driver)
        assert shown(driver) > 0, address


def test_the_address_holds_the_view(driver, viewer):
    visit(driver, viewer.url + "#show=boxes&outcome=false")
    first = shown(driver)
    for name, value in ("confidence", 0.2), ("iou", 0.75):
        driver.find_element("id", name).send_keys(
            Keys.CONTROL, "a", Keys.NULL, str(value), Keys.ENTER
        )
        settle(driver)
    false = detmap.find_errors(*WAREHOUSE, confidence=0.2, iou=0.75).operating_point.pooled.fp
    assert shown(driver) == false != first
    click(driver, "#filter-class option[value=crate]")
    link, crates = driver.current_url, shown(driver)
    back(driver)
    assert shown(driver) == false and each(driver, "#filter-class", "node.value") == [""]
    back(driver)
    back(driver)
    assert shown(driver) == first and each(driver, "#iou", "node.value") == ["0.5"]
    visit(driver, link)
    assert shown(driver) == crates < false and each(driver, "#confidence", "node.value") == ["0.2"]


def test_one_image(driver, viewer):
    visit(driver, viewer.url + "#show=images&against=-1")
    names = texts(driver, ".tile strong")
    click(driver, ".tile")
    press(driver, Keys.RIGHT)
    assert texts(driver, "#large h2") == [names[1]]

    def place():
        return each(driver, ".drawing", "node.drawing.placement")[0]

    fitted = place()
    press(driver, "+")
    zoomed = place()
    ActionChains(driver).drag_and_drop_by_offset(
        driver.find_element("css selector", ".drawing"), 40, 0
    ).perform()
    assert zoomed["scale"] == pytest.approx(1.5 * fitted["scale"]) and place()[
        "left"
    ] == pytest.approx(zoomed["left"] + 40)
    press(driver, "0")
    assert place() == fitted

    click(driver, "#layer-hit")
    assert set(each(driver, ".mark.hit", "getComputedStyle(node).display")) == {"none"}
    click(driver, ".row.false")
    assert len(texts(driver, ".mark.false.selected")) == 1 and place()["scale"] > fitted["scale"]
    assert texts(driver, ".row.false .reason")[0] in texts(driver, ".mark.false.selected")[0]
    press(driver, Keys.ESCAPE)
    assert texts(driver, ".tile strong") == names


@pytest.mark.parametrize("screen", SCREENS)
def test_a_phones_width_and_print(driver, viewer, screen):
    visit(driver, viewer.url + screen + ("&" if screen else "#") + "confidence=0", 380)
    assert fits_its_width(driver) and texts(driver, ".tag") and labels_that_overlap(driver) == []
    printed = " ".join(printed_pages(driver))
    assert "retrained.json" in printed and "dock_0" in printed and "Export" not in printed
    assert words_broken_across_lines(driver) == []


@pytest.mark.parametrize("screen", SCREENS)
def test_each_screen_suits_a_keyboard_a_screen_reader_and_a4(driver, viewer, screen):
    visit(driver, viewer.url + screen)
    assert serious_faults(driver) == []
    assert unreached_by_tab(driver) == []
    assert wider_than_a4(driver) == []


def focused(driver):
    return driver.execute_script("return document.activeElement.id")


def test_the_focus_and_the_place_outlast_paging_and_arrowing(driver, viewer):
    visit(driver, viewer.url + "#show=images&against=-1")
    last = each(driver, ".tile", "node.id")[-1]
    driver.find_element("id", last).send_keys(Keys.ENTER)
    settle(driver)
    driver.find_element("id", "button-Next").send_keys(Keys.ENTER)
    settle(driver)
    assert focused(driver) == "button-Next"
    for _ in range(12):
        press(driver, Keys.RIGHT)
    press(driver, Keys.ESCAPE)
    assert (
        "page=2" in driver.current_url and focused(driver) == each(driver, ".tile", "node.id")[12]
    )
    [box] = each(driver, ":focus", "node.getBoundingClientRect().toJSON()")
    assert 0 <= box["top"] < box["bottom"] <= 900
    driver.find_element("css selector", "nav.pager a").send_keys(Keys.ENTER)
    settle(driver)
    assert focused(driver) == each(driver, ".tile", "node.id")[0]


def test_from_the_viewer_to_corrected_labels_and_a_new_score(driver, detr, tmp_path, monkeypatch):
    truth, models, options = detr
    options = options | {"protocol": "voc", "images": truth.with_name("images")}
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    monkeypatch.chdir(tmp_path)
    issues = quietly(detmap.audit, truth, models[512], **detr[2]).issues

    def decisions():
        return each(driver, ".issue", "node.dataset.decision")[:5]

    with quietly(detmap.view, truth, models[512], **options) as viewer:
        visit(driver, viewer.url + "#show=labels")
        assert shown(driver) == len(issues)
        assert texts(driver, ".issue a") == [row.file_name for row in issues[:24]]
        press(driver, Keys.RIGHT, "a", "r", "a", "a", "u")
        assert (
            decisions() == ["accept", "reject", "accept", "", ""] and focused(driver) == "issue-3"
        )
        driver.refresh()
        settle(driver)
        assert decisions() == ["accept", "reject", "accept", "", ""]
    with quietly(detmap.view, truth, models[512], **options) as viewer:
        visit(driver, viewer.url + "#show=labels")
        assert decisions() == ["accept", "reject", "accept", "", ""]
        assert [row["decision"] for row in ask(viewer, "review.csv")][:4] == decisions()[:4]
        now, fixed = texts(driver, "#effect b")
        fix, score = (shlex.split(line)[1:] for line in texts(driver, "#commands")[0].splitlines())
    assert run(*fix).exit_code == 0
    assert (
        f"{json.loads(run(*score, '--json').stdout)['metrics']['AP']:.3f}"
        == fixed
        != now
        == "0.900"
    )


def test_names_stay_text(driver, warehouse):
    truth, found = warehouse
    name = "</script><b>&amp;\"'#x"
    truth["categories"][2]["name"] = name
    for image in truth["images"]:
        image.update(file_name=f"<i>{image['id']}.jpg", light=f"<u>{image['id'] % 2}")
    with detmap.view(truth, found, labels=["<s>mine"]) as viewer:
        for screen in SCREENS:
            visit(driver, viewer.url + screen)
            assert texts(driver, "i, u, s, body script, #content b:not(#effect b)") == []
            assert all(part in texts(driver, "body")[0] for part in ("<i>", "<s>mine", name))
        visit(driver, viewer.url)
        assert "light: <u>1" in texts(driver, "#slices a")
        click(driver, "#classes tr:nth-child(3) a")
        assert each(driver, "#filter-class", "node.value") == [name] and shown(driver) > 0


def test_a_missing_or_damaged_photo_says_so(driver, tmp_path):
    photos = shutil.copytree(FOLDER / "images", tmp_path / "images")
    (photos / "dock_001.jpg").unlink()
    (photos / "dock_002.jpg").write_text("no photo")
    with quietly(detmap.view, *WAREHOUSE, images=photos) as viewer:
        visit(driver, viewer.url + "#show=images&sort=name")
        until(driver, lambda: len(texts(driver, ".notice")) == 2)
        assert texts(driver, ".notice") == [
            "Photo not found",
            "Photo not shown: its file is damaged or cannot be opened",
        ]


def test_a_mask_is_drawn_on_its_own_pixels(driver):
    from pycocotools.coco import COCO

    files = ROOT / "fixtures/shapes/gt.json", ROOT / "fixtures/shapes/masks.json"
    truth = COCO(files[0])
    image = truth.dataset["images"][1]["id"]
    masks = [truth.annToMask(row) for row in truth.imgToAnns[image]]
    points = [
        [x, y] for x in range(0, masks[0].shape[1], 5) for y in range(0, masks[0].shape[0], 5)
    ]
    with quietly(detmap.view, *files, geometry="segm") as viewer:
        visit(driver, viewer.url + "#show=images&image=1")
        inside = f"{points}.filter(([x, y]) => node.isPointInFill(new DOMPoint(x + 0.5, y + 0.5)))"
        drawn = each(driver, ":is(.found, .missed) .line", inside)
    assert sorted(drawn) == sorted([[x, y] for x, y in points if mask[y, x]] for mask in masks)


def test_points_without_scores_show_f1_and_no_confidence(driver):
    options = {"geometry": "point", "radius": 12, "no_scores": True, "metrics": "MAE"}
    result = detmap.evaluate(*WAREHOUSE, **options)
    with result.view(images=FOLDER / "images") as running:
        for screen in SCREENS[:-1]:
            visit(driver, running.url + screen)
            words = driver.find_element("tag name", "body").text
            assert not re.search(r"\bAP\b|onfidence|score \d|Labels", words), screen
            figures = [f"{name} {result.metrics[name]:.3f}" for name in ("F1", "MAE")]
            assert "image=" in screen or all(figure in words for figure in figures)
        assert texts(driver, ".mark.point") and serious_faults(driver) == []


def test_added_metrics_follow_the_confidence():
    options = {"metrics": ["MAE", "AUROC", "mIoU"], "merge_classes": "load=pallet,crate"}
    with detmap.view(*WAREHOUSE, **options) as running:
        [totals] = ask(running, "overview", confidence=0.7)["totals"]
    metrics = detmap.evaluate(*WAREHOUSE, **options, confidence=0.7).metrics
    assert len(totals["added"]) == 8 and dict(totals["added"]).items() <= metrics.items()


def test_three_models_start_with_their_ranking(driver):
    models = WAREHOUSE[1], RETRAINED, WAREHOUSE[1]
    with detmap.view(WAREHOUSE[0], *models, labels="abc") as running:
        visit(driver, running.url)
        assert texts(driver, "#content h2")[0] == "Ranking"
        assert texts(driver, "#leader") == [
            detmap.rank(WAREHOUSE[0], *models, labels="abc")._sentence()
        ]
        click(driver, "#ranking a")
        assert texts(driver, ".totals > strong") == ["b"]
