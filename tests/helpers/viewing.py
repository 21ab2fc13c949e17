"""Asking a running viewer, as its page does."""

import csv
import http.client
import io
import json
from urllib.parse import urlencode, urlsplit


def get(url, path, headers=None):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)
    connection.request("GET", urlsplit(url).path.rstrip("/") + path, headers=headers or {})
    reply = connection.getresponse()
    answer = reply.status, reply.read()
    connection.close()
    return answer


def ask(viewer, what, **query):
    status, body = get(viewer.url, f"/api/{what}?{urlencode(query)}")
    assert status == 200, body
    return (
        list(csv.DictReader(io.StringIO(body.decode("utf-8-sig"))))
        if "csv" in what
        else json.loads(body)
    )


def boxes(viewer, **query):
    return ask(viewer, "gallery", show="boxes", **query)["boxes"]
