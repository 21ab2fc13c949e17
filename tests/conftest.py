import json
import os

import pytest
from common import CHECKED, INTERPRETED, SHARED, WAREHOUSE
from hypothesis import HealthCheck, Phase, settings

# The two checking modes repeat tests that the plain run does in full, and are far slower.
MOST_EXAMPLES = 15 if INTERPRETED else 50 if CHECKED else 120
FEW_EXAMPLES = 8


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="Run the long tests, and more examples.")


def pytest_configure(config):
    asked = os.environ.get("DETMAP_TEST_EXAMPLES")
    is_long = config.getoption("--long")
    settings.register_profile(
        "seeded",
        max_examples=int(asked or (MOST_EXAMPLES if is_long else FEW_EXAMPLES)),
        derandomize=True,
        database=None,
        # Shrinking a scene takes minutes, so it is done only on request.
        phases=list(Phase) if asked else [Phase.explicit, Phase.generate],
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("seeded")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--long"):
        config.hook.pytest_deselected(
            items=[own for own in items if own.get_closest_marker("long")]
        )
        items[:] = [own for own in items if not own.get_closest_marker("long")]


@pytest.fixture(autouse=True)
def own_settings_folder(tmp_path_factory, monkeypatch):
    """The viewer keeps a reviewer's decisions there."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.getbasetemp() / "settings"))


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("the outside data is not here")
    return SHARED


@pytest.fixture
def detr(shared):
    """100 VOC photos' labels, DETR's output at two input sizes, and the options that join them."""
    folder = shared / "data/voc100"
    models = {size: folder / f"detr-{size}.json.gz" for size in (256, 512)}
    options = {"names": folder / "id2label.json", "class_map": "coco-voc"}
    return folder / "annotations", models, options


@pytest.fixture
def warehouse():
    return tuple(json.loads(path.read_text()) for path in WAREHOUSE)


@pytest.fixture
def save(tmp_path):
    """Write text, bytes or JSON under tmp_path, and return the path."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
