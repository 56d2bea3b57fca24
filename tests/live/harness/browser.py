"""Headless Chromium, driven with a real pointer and real keys through its debugging pipe."""

import base64
import json
import os
import select
import shutil
import tempfile
from pathlib import Path
from typing import Any

from .places import Place
from .timing import TIMEOUT, wait_until

_FLAGS = ("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
          "--disable-background-networking", "--disable-component-update",
          "--disable-ipc-flooding-protection",  # It allows only 200 addresses in ten seconds.
          "--host-resolver-rules=MAP * ~NOTFOUND", "--remote-debugging-pipe")
_KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "End": 35, "Home": 36, "ArrowLeft": 37,
              "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}

Point = tuple[float, float]


class Browser:
    """One tab. An exception in the page, a policy violation or a request fails the next call."""

    def __init__(self) -> None:
        program = os.environ.get("CHROMIUM") or shutil.which("chromium")
        assert program, "chromium is not installed; or name it in $CHROMIUM"
        self._profile = tempfile.TemporaryDirectory(prefix="mmapd-", ignore_cleanup_errors=True)
        self._place = Place()
        self._errors = open(Path(self._profile.name, "stderr"), "w")
        # It takes commands on descriptor 3, and answers on 4.
        self._process = self._place.spawn(
            "sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", program, *_FLAGS,
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
            f"--user-data-dir={self._profile.name}", "about:blank",
            text=False, bufsize=0, stderr=self._errors)
        self._received = b""
        self._last_id = 0
        self._session: dict[str, str] = {}
        self._url = ""
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in "Runtime", "Log", "Network":
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def close(self) -> None:
        self._place.close()
        self._errors.close()
        self._profile.cleanup()

    def _receive(self) -> dict[str, Any]:
        assert self._process.stdout
        while b"\0" not in self._received:
            assert select.select([self._process.stdout], [], [], TIMEOUT)[0], "Chromium is silent"
            more = self._process.stdout.read(1 << 20)
            assert more, f"Chromium has ended:\n{Path(self._errors.name).read_text()}"
            self._received += more
        message, _, self._received = self._received.partition(b"\0")
        return dict(json.loads(message))

    def call(self, method: str, **parameters: object) -> dict[str, Any]:
        assert self._process.stdin
        self._last_id += 1
        self._process.stdin.write(json.dumps(
            {"id": self._last_id, "method": method, "params": parameters, **self._session}
        ).encode() + b"\0")
        while (message := self._receive()).get("id") != self._last_id:
            event = message.get("method")
            assert event not in ("Runtime.exceptionThrown", "Log.entryAdded"), str(message)
            if event == "Network.requestWillBeSent":
                assert message["params"]["request"]["url"].partition("#")[0] == self._url, message
        assert "error" not in message, message
        return dict(message["result"])

    def evaluate(self, expression: str) -> Any:
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def open(self, path: Path, dark: bool = False, width: int = 1280, height: int = 800,
             scale: float = 1, link: str = "") -> None:
        """`link` is what follows the file in an address: "#view=cpu"."""
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=scale, mobile=False)
        self.call("Emulation.setEmulatedMedia", features=[
            {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}])
        self._url = f"{path.as_uri()}?{self._last_id}"  # Never the same document as before.
        self.call("Page.navigate", url=self._url + link)
        loaded = (f"location.href.startsWith({json.dumps(self._url)}) && "
                  "document.readyState == 'complete'")
        wait_until(lambda: bool(self.evaluate(loaded)), "the page to load")

    def _await_step(self, step: str) -> None:
        self.evaluate("window.hasStepped = false; "
                      f"addEventListener('popstate', () => hasStepped = true); {step}")
        wait_until(lambda: bool(self.evaluate("hasStepped")), "the address to change")

    def follow(self, link: str) -> None:
        """As when an address of the open page is pasted."""
        if link != self.evaluate("location.hash"):
            self._await_step(f"location.hash = {json.dumps(link)}")

    def go(self, steps: int) -> None:
        """Back for -1, and Forward for 1."""
        self._await_step(f"history.go({steps})")

    def each(self, selector: str, expression: str = "e.innerText") -> list[Any]:
        """The expression's value for each element e."""
        return list(self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {expression})"))

    def text(self, selector: str) -> str:
        return "\n".join(self.each(selector))

    def point(self, selector: str, text: str = "", x: float = 0.5, y: float = 0.5) -> Point:
        """A place in the first element that has the text, as parts of its width and height."""
        box = self.evaluate(f"""(() => {{
            const e = [...document.querySelectorAll({json.dumps(selector)})]
                .find(e => e.textContent.includes({json.dumps(text)}));
            e?.scrollIntoView({{block: "nearest"}});
            return e?.getBoundingClientRect().toJSON();
        }})()""")
        assert box, f"the page has no {selector} with {text!r}"
        return box["x"] + x * box["width"], box["y"] + y * box["height"]

    def _mouse(self, kind: str, point: Point, button: str = "left", count: int = 1) -> None:
        self.call("Input.dispatchMouseEvent", type=f"mouse{kind}", x=point[0], y=point[1],
                  button=button, clickCount=count)

    def hover(self, point: Point) -> None:
        self._mouse("Moved", point, "none")

    def drag(self, start: Point, end: Point) -> None:
        self._mouse("Pressed", start)
        self._mouse("Moved", end)
        self._mouse("Released", end)

    def click(self, selector: str, text: str = "") -> None:
        point = self.point(selector, text)
        self._mouse("Pressed", point)
        self._mouse("Released", point)

    def double_click(self, point: Point) -> None:
        for count in 1, 2:
            self._mouse("Pressed", point, count=count)
            self._mouse("Released", point, count=count)

    def screenshot(self) -> bytes:
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    def print(self) -> bytes:
        """A PDF, with the print dialog's defaults."""
        return base64.b64decode(self.call("Page.printToPDF")["data"])

    def press(self, *keys: str) -> None:
        for key in keys:
            text = "\r" if key == "Enter" else key if len(key) == 1 else ""
            self.call("Input.dispatchKeyEvent", type="keyDown", key=key, text=text,
                      windowsVirtualKeyCode=_KEY_CODES.get(key, 0))
            self.call("Input.dispatchKeyEvent", type="keyUp", key=key)
