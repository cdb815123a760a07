"""Listings of resources, which come in pages and may lag behind writes."""

import copy
import re
import time
from collections.abc import Callable
from urllib.parse import quote, urlencode

from trueup.sim.azure import views
from trueup.sim.azure.errors import invalid
from trueup.sim.azure.kind import Kind
from trueup.sim.azure.request import Request
from trueup.sim.azure.resource import Resource, contains
from trueup.sim.cloud import Json, Reply

GROUPS = "Microsoft.Resources/resourceGroups"
_FILTER_FIELDS = {"resourcegroup", "resourcetype", "name", "location", "tagname", "tagvalue"}
_CLAUSE = re.compile(r"\s*(\w+) eq '((?:[^']|'')*)'\s*(?:and\s|$)", re.IGNORECASE)


def of_kind(request: Request, kind: Kind, parent: Resource | None) -> Reply:
    """Answer a provider's own listing of one kind, under a parent or across the subscription."""
    kind.check_listing(request.call.query)
    world = request.world
    found = world.children(parent, kind.collection) if parent else world.of_type(request.subscription, kind.type)
    found = [resource for resource in found if resource.kind.type.lower() == kind.type.lower()]
    if kind.type == GROUPS:
        found = _filtered(request, found)
    elif kind.top_level and (lag := request.tenant.provider_listing_lag):
        found = [each for each in _as_of(request, found, parent, lag) if each.kind.type == kind.type]

    def render(resource: Resource) -> Json:
        if world.get(resource.key) is not resource:
            return views.summary(resource, "") | {"properties": resource.properties}
        body = views.view(world, resource, request.version)
        return kind.render_for_query(world, resource, body, request.call.query, across_groups=parent is None)

    reply = page(request, found, render, request.tenant.empty_pages)
    if request.tenant.frozen_listings and parent is None:
        url = f"{request.path}?{urlencode(request.call.query)}"
        reply.body = world.frozen_pages[request.subscription].setdefault(url, copy.deepcopy(reply.body))
    return reply


def all_resources(request: Request, group: Resource | None) -> Reply:
    """Answer Resource Manager's listing of every kind, which Azure serves from a copy that can lag."""
    world = request.world
    groups = [group] if group else world.of_type(request.subscription, GROUPS)
    found = [each for group in groups for top in world.children(group) for each in (top, *world.children(top))]
    if lag := request.tenant.listing_lag:
        found = _as_of(request, found, group, lag)
    found = [each for each in found if each.kind.taggable and each.kind.type != GROUPS]
    expand = request.call.query.get("$expand", "")
    empty_pages = max(request.tenant.empty_pages, 0 if group else 1)
    by_tag = "tagname" in request.call.query.get("$filter", "").lower()

    def render(resource: Resource) -> Json:
        # Azure answers a filter on a tag from an index that has neither the tags nor anything to expand.
        body = views.summary(resource, "" if by_tag else expand)
        if lag and "tags" in body:
            body["tags"] = resource.tags_at(time.time() - lag)
        return {member: value for member, value in body.items() if not (by_tag and member == "tags")}

    return page(request, _filtered(request, found), render, empty_pages)


def page(request: Request, found: list[Resource], render: Callable[[Resource], Json], empty_pages: int = 0) -> Reply:
    """Answer with one page of a listing.

    The page token holds the last serial served, so a write between two pages neither repeats nor hides an entry.
    """
    query = request.call.query
    token = re.fullmatch(r"([0-9]{1,20})-([0-9]{1,9})", query.get("$skiptoken", "0-0"))
    top = re.fullmatch(r"[1-9][0-9]{0,8}", query.get("$top", "1000"))
    if not token or not top:
        raise invalid("InvalidQueryParameterValue", "The value of $skiptoken or $top is invalid.")
    after, empty_served = int(token[1]), int(token[2])
    rest = [each for each in found if each.serial > after and request.role(each.key) != "none"]
    rest.sort(key=lambda each: each.serial)
    served = [] if empty_served < empty_pages else rest[: min(request.tenant.page_size, int(top[0]))]
    body: Json = {"value": [render(each) for each in served]}
    if empty_served < empty_pages or len(served) < len(rest):
        next_token = f"{served[-1].serial}-0" if served else f"{after}-{empty_served + 1}"
        next_query = urlencode({**query, "$skiptoken": next_token})
        body["nextLink"] = f"{request.world.context.url}{quote(request.path)}?{next_query}"
    return Reply(200, body)


def _as_of(request: Request, found: list[Resource], scope: Resource | None, lag: float) -> list[Resource]:
    """Return the resources that existed `lag` seconds ago."""
    then = time.time() - lag
    gone = [
        resource
        for when, resource in request.world.recently_deleted.get(request.subscription, ())
        if when > then and (scope is None or contains(scope.key, resource.key))
    ]
    return [resource for resource in (*found, *gone) if resource.created <= then]


def _filtered(request: Request, found: list[Resource]) -> list[Resource]:
    text = request.call.query.get("$filter", "").strip()
    wanted = {field.lower(): value.replace("''", "'") for field, value in _CLAUSE.findall(text)}
    if _CLAUSE.sub("", text) or wanted.keys() - _FILTER_FIELDS:
        raise invalid("InvalidFilterInQueryString", f"Invalid $filter '{text}' specified in the query string.")

    def matches(resource: Resource) -> bool:
        fields = {
            "resourcegroup": resource.group_id.rpartition("/")[2],
            "resourcetype": resource.kind.type,
            "name": resource.name,
            "location": resource.body["location"],
        }
        tags = {name.lower(): value for name, value in resource.body.get("tags", {}).items()}
        tag = tags.get(wanted.get("tagname", "").lower())
        tagged = "tagname" not in wanted or (tag is not None and wanted.get("tagvalue", tag) == tag)
        return tagged and all(wanted.get(field, value).lower() == value.lower() for field, value in fields.items())

    return [resource for resource in found if matches(resource)]
