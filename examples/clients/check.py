"""Asks `sluicegate serve` before doing work: python3 check.py http://127.0.0.1:8080 alice"""

import json
import sys
import time
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen


def check(service: str, attributes: dict[str, str], cost: int = 1) -> dict[str, Any]:
    """Returns the decision, after any delay that a leaky bucket asks for."""
    body = json.dumps({"attributes": attributes, "cost": cost}).encode()
    request = Request(f"{service}/v1/check", body, {"Content-Type": "application/json"})
    try:
        response = urlopen(request, timeout=5)
    except HTTPError as error:
        # 429 and 503 are decisions too. Anything else is a mistake in the call.
        if error.code not in (429, 503):
            raise
        response = error
    with response:
        decision: dict[str, Any] = json.load(response)
    time.sleep(decision["delay_ms"] / 1000)
    return decision


if __name__ == "__main__":
    answer = check(sys.argv[1], {"user": sys.argv[2]})
    if answer["allowed"]:
        print(f"allowed, {answer['remaining']} left")
    else:
        print(answer.get("message") or f"refused, retry in {answer['retry_after_ms']} ms")
