"""A cluster's resources as a picture. An arrow points at what a resource needs."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from statistics import fmean

from trueup.model.base import Json
from trueup.model.resource import Resource, Traits

_BOX, _ROW, _GAP, _MARGIN, _CHARACTER = 44, 62, 70, 20, 7.3  # pixels
_STYLE = """
text { font: 12px ui-monospace, Menlo, Consolas, monospace; fill: #1f2328 }
.kind { font: 11px system-ui, sans-serif; fill: #57606a }
.title { font: 600 16px system-ui, sans-serif }
.owned rect { fill: #ddf4ff; stroke: #0969da }
.external rect { fill: #fff8c5; stroke: #9a6700; stroke-dasharray: 5 3 }
.frame rect { fill-opacity: .2 }
.edge { fill: none; stroke: #6e7781; stroke-opacity: .7; marker-end: url(#arrow) }
.edge:hover { stroke: #cf222e; stroke-opacity: 1; stroke-width: 2.5 }
"""


def ownership(resource: Resource) -> str:
    """As far as the manifest tells. Only a plan knows whether a name is taken by someone else."""
    return "external" if resource.given or (resource.must_exist and not resource.adopt) else "owned"


@dataclass
class Picture:
    name: str
    resources: list[Resource]
    kinds: Mapping[str, Traits]

    def frames(self) -> dict[str | None, list[Resource]]:
        """What each outermost container holds: a resource group, or a Net. Under None is all that none of them does."""
        traits = {resource.key: self.kinds.get(resource.kind, Traits()) for resource in self.resources}
        grouped = any(found.sweeps for found in traits.values())
        homes: dict[str | None, str | None] = {}
        held: dict[str | None, list[Resource]] = {}
        for resource in self.resources:
            if traits[resource.key].sweeps if grouped else traits[resource.key].container and not resource.needs:
                homes[resource.key] = resource.key
                held[resource.key] = []
            else:
                homes[resource.key] = homes.get(resource.parent)
                held.setdefault(homes[resource.key], []).append(resource)
        return held

    def edges(self) -> list[tuple[str, str]]:
        frames = self.frames()
        return [(resource.key, key) for resource in self.resources for key in resource.needs if key not in frames]

    def to_json(self) -> Json:
        resources = [
            {"key": r.key, "kind": r.kind, "name": r.name, "id": r.id, "ownership": ownership(r), "needs": r.needs}
            for r in self.resources
        ]
        return {"name": self.name, "resources": resources}

    def mermaid(self) -> str:
        nodes = {resource.key: f"n{index}" for index, resource in enumerate(self.resources)}
        by_key = {resource.key: resource for resource in self.resources}
        lines = ["flowchart LR"]
        for frame, held in self.frames().items():
            boxes = [
                f'  {nodes[r.key]}["{_mermaid(_caption(r))}<br>{_mermaid(r.name)}"]:::{ownership(r)}' for r in held
            ]
            if frame:
                title = _mermaid(f"{_caption(by_key[frame])} {by_key[frame].name}")
                boxes = [f'  subgraph {nodes[frame]}["{title}"]', *(f"  {box}" for box in boxes), "  end"]
            lines += boxes
        lines += [f"  {nodes[user]} --> {nodes[used]}" for user, used in self.edges()]
        lines.append("  classDef owned fill:#ddf4ff,stroke:#0969da,color:#1f2328")
        lines.append("  classDef external fill:#fff8c5,stroke:#9a6700,color:#1f2328,stroke-dasharray:5 3")
        return "\n".join(lines) + "\n"

    def svg(self) -> str:
        return _Drawing(self).svg()

    def html(self) -> str:
        head = f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<title>{_xml(self.name)}</title>'
        return f"{head}\n<body>\n{self.svg()}</body>\n</html>\n"


def _caption(resource: Resource) -> str:
    return resource.kind + (" (external)" if ownership(resource) == "external" else "")


def _mermaid(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9 .()-]", lambda found: f"#{ord(found[0])};", text)


def _xml(text: str) -> str:
    return escape("".join(character if character.isprintable() else "\ufffd" for character in text))


class _Drawing:
    """Columns by depth, users to the left of what they need, and a band for each frame."""

    def __init__(self, picture: Picture) -> None:
        self._picture, self._edges, self._frames = picture, picture.edges(), picture.frames()
        self._users: dict[str, list[str]] = defaultdict(list)
        self._columns = self._depths()
        self._widths: dict[int, float] = defaultdict(float)
        for resource in (resource for held in self._frames.values() for resource in held):
            needed = max(len(resource.name), len(_caption(resource))) * _CHARACTER + 24
            self._widths[self._columns[resource.key]] = max(self._widths[self._columns[resource.key]], needed)
        self._tops: dict[str, float] = {}

    def _depths(self) -> dict[str, int]:
        for user, used in self._edges:
            self._users[used].append(user)
        depths: dict[str, int] = {}
        for resource in reversed(self._picture.resources):
            depths[resource.key] = 1 + max((depths.get(user, 0) for user in self._users[resource.key]), default=-1)
        # What nothing uses stands next to what it needs, so that its arrows stay short.
        for resource in self._picture.resources:
            needed = [depths[key] for key in resource.needs if key not in self._frames]
            if needed and not self._users[resource.key]:
                depths[resource.key] = min(needed) - 1
        return depths

    def _left(self, column: int) -> float:
        return 2 * _MARGIN + sum(self._widths[earlier] + _GAP for earlier in range(column))

    def _place(self, held: list[Resource], top: float) -> float:
        """Each as near as it can be to the height of its users. Gives the bottom of the lowest."""
        bottom = top
        for column in sorted(self._widths):
            wishes = {r.key: self._wish(r.key, top) for r in held if self._columns[r.key] == column}
            free = top
            for key in sorted(wishes, key=wishes.__getitem__):
                self._tops[key] = max(free, wishes[key] if wishes[key] < float("inf") else free)
                free = self._tops[key] + _ROW
            bottom = max(bottom, free)
        return bottom

    def _wish(self, key: str, top: float) -> float:
        heights = [self._tops[user] for user in self._users[key] if user in self._tops]
        # On whole rows, so that the gaps between rows run straight across for long arrows to follow.
        return top + max(0, round((fmean(heights) - top) / _ROW)) * _ROW if heights else float("inf")

    def svg(self) -> str:
        picture = self._picture
        by_key = {resource.key: resource for resource in picture.resources}
        width = max(self._left(max(self._widths, default=0) + 1) - _GAP + 2 * _MARGIN, 760)
        frames, boxes, top = [], [], 56.0
        for frame, held in self._frames.items():
            bottom = self._place(held, top + (50 if frame else 0))
            if frame:
                frames.append(_box(by_key[frame], _MARGIN, top, width - 2 * _MARGIN, bottom - top, "frame "))
            for resource in held:
                column = self._columns[resource.key]
                boxes.append(_box(resource, self._left(column), self._tops[resource.key], self._widths[column], _BOX))
            top = bottom + _MARGIN
        legend = [
            f'<g class="{name}" transform="translate({width - offset:.0f} 18)"><rect width="22" height="16" rx="3"/>'
            f'<text class="kind" x="28" y="12">{words}</text></g>'
            for name, words, offset in (("owned", "owned", 270), ("external", "external: never written", 180))
        ]
        lines = [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{top:.0f}" '
            f'viewBox="0 0 {width:.0f} {top:.0f}" role="img" aria-label="The resources of {_xml(picture.name)}">',
            f"<style>{_STYLE}</style>",
            '<marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="8" markerHeight="8" orient="auto" '
            'markerUnits="userSpaceOnUse"><path d="M0 0L8 4L0 8z" fill="#6e7781"/></marker>',
            '<rect width="100%" height="100%" fill="#fff"/>',
            f'<text class="title" x="{_MARGIN}" y="32">{_xml(picture.name)}</text>',
            *legend,
            *frames,
            *(self._arrow(by_key[user], by_key[used]) for user, used in self._edges),
            *boxes,
            "</svg>",
        ]
        return "\n".join(lines) + "\n"

    def _arrow(self, user: Resource, used: Resource) -> str:
        column = self._columns[user.key]
        x1, y1 = self._left(column) + self._widths[column], self._tops[user.key] + _BOX / 2
        x2, y2 = self._left(self._columns[used.key]), self._tops[used.key] + _BOX / 2
        path = f"M{x1:.0f} {y1:.0f}"
        if x2 - x1 > _GAP + 1:
            y1, start = y2 + _ROW / 2 * (1 if y1 > y2 else -1), y1
            path += _bend(x1, start, y1) + f"H{x2 - _GAP:.0f}"
        path += _bend(x2 - _GAP, y1, y2)
        return f'<path class="edge" d="{path}"><title>{_xml(f"{user.label} needs {used.label}")}</title></path>'


def _bend(left: float, start: float, end: float) -> str:
    """Across the gap between two columns, from one height to another."""
    middle = left + _GAP / 2
    return f"C{middle:.0f} {start:.0f} {middle:.0f} {end:.0f} {left + _GAP:.0f} {end:.0f}"


def _box(resource: Resource, left: float, top: float, width: float, height: float, style: str = "") -> str:
    return (
        f'<g class="{style}{ownership(resource)}" transform="translate({left:.0f} {top:.0f})">'
        f'<title>{_xml(resource.id or resource.label)}</title><rect width="{width:.0f}" height="{height:.0f}" rx="6"/>'
        f'<text class="kind" x="12" y="17">{_xml(_caption(resource))}</text>'
        f'<text x="12" y="34">{_xml(resource.name)}</text></g>'
    )
