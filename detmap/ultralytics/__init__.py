"""detmap's matching and `ap_per_class` inside ultralytics' own `val` and `train`."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

from detmap.errors import DetmapError, announce
from detmap.protocols import Protocol, get_protocol
from detmap.protocols.standard import ultralytics_version
from detmap.ultralytics import originals, saving, scoring, shortcuts

__all__ = ["install", "uninstall"]

_OLDEST, _NEWEST_CHECKED, _NEXT_MAJOR = (8, 2, 0), (8, 4, 190), (9, 0, 0)
_TODAYS_LAYOUT = (8, 4, 0)  # from here on, each image's objects and detections are dicts
_replaced: list[tuple[Any, str, Any, Any]] = []  # the owner, the name, its own, and ours


def install(*, save: bool = False) -> Protocol:
    """Make ultralytics match and score with detmap, in this process. Its numbers stay its own.

    A step that has been changed, before or after this call, runs as it is.

    Parameters
    ----------
    save
        Also write the objects and predictions of each `val` just as they were matched, into
        `detmap/` in the run's folder.

    Returns
    -------
    Protocol
        The rules of the installed release.

    Examples
    --------
    >>> install()  # doctest: +SKIP
    >>> YOLO("best.pt").val()  # doctest: +SKIP
    """
    uninstall()
    release, version = _installed()
    if save and version < _TODAYS_LAYOUT:
        raise DetmapError(
            f"save=True needs ultralytics 8.4 or later, and this is {release}.\nUpgrade it."
        )
    protocol = get_protocol("ultralytics@{}.{}.{}".format(*version))
    validator = import_module("ultralytics.engine.validator").BaseValidator
    metrics = import_module("ultralytics.utils.metrics")
    if not scoring.agrees(protocol, validator, metrics):
        raise DetmapError(
            f"ultralytics {release} matches or averages in a way that detmap does not know, so it "
            "was left as it is.\nUpgrade detmap, or go without install()."
        )
    if version > _NEWEST_CHECKED:
        announce(
            [
                f"ultralytics {release} is newer than detmap knows. It gave the numbers of "
                "{}.{}.{} on a sample, so detmap takes over. Upgrade detmap to be sure.".format(
                    *_NEWEST_CHECKED
                )
            ]
        )
    for owner, name in (validator, "match_predictions"), (metrics, "ap_per_class"):
        if not originals.is_released(getattr(owner, name), name):
            announce(
                [
                    f"ultralytics' {name} has been changed, or was installed from source, so it "
                    "runs as it is. For detmap's speed, install ultralytics' own wheel."
                ]
            )
    _replace(validator, "match_predictions", lambda own: scoring.match_predictions(own, protocol))
    _replace(metrics, "ap_per_class", lambda own: scoring.ap_per_class(own, metrics, protocol))
    detect = import_module("ultralytics.models.yolo.detect.val").DetectionValidator
    if _TODAYS_LAYOUT <= version <= _NEWEST_CHECKED:
        prepare = detect._prepare_batch
        _replace(
            detect, "update_metrics", lambda own: shortcuts.update_metrics(own, prepare, protocol)
        )
        _replace(detect, "_prepare_batch", shortcuts.prepare_batch)
        _replace(detect, "_process_batch", shortcuts.process_batch)
    if save:
        rotated = import_module("ultralytics.models.yolo.obb.val").OBBValidator
        _replace(detect, "init_metrics", saving.starting)
        _replace(detect, "_process_batch", saving.recording)
        _replace(rotated, "_process_batch", saving.recording)
        _replace(detect, "get_stats", lambda own: saving.writing(own, protocol))
    return protocol


def uninstall() -> None:
    """Give ultralytics its own functions back.

    Examples
    --------
    >>> uninstall()
    """
    while _replaced:
        owner, name, own, ours = _replaced.pop()
        if getattr(owner, name) is ours:  # a later change of the user's stays
            setattr(owner, name, own)


def _installed() -> tuple[str, tuple[int, ...]]:
    try:
        release = str(import_module("ultralytics").__version__)
    except ImportError as error:
        raise DetmapError(f"ultralytics could not be imported ({error}).\nInstall it.") from error
    version = ultralytics_version("ultralytics@" + ".".join(release.split("+")[0].split(".")[:3]))
    if version is None or not _OLDEST <= version < _NEXT_MAJOR:
        raise DetmapError(
            f"ultralytics {release} is not a version that detmap knows, so it was left as it is.\n"
            "Use 8.2 to {}.{}.{}, upgrade detmap, or go without install().".format(*_NEWEST_CHECKED)
        )
    return release, version


def _replace(owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
    own = getattr(owner, name)
    if (ours := wrap(own)) is own:
        return
    originals.mark(ours, own)
    _replaced.append((owner, name, own, ours))
    setattr(owner, name, ours)
