"""Headless Firefox, driven through Marionette on the loopback interface."""

import json
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from .places import Place
from .timing import TIMEOUT, wait_until

_PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True,
                "network.connectivity-service.enabled": False,
                "network.captive-portal-service.enabled": False}


class Firefox:
    def __init__(self) -> None:
        program = shutil.which("firefox-esr") or shutil.which("firefox")
        assert program, "firefox-esr is not installed"
        self._profile = tempfile.TemporaryDirectory(prefix="mmapd-", ignore_cleanup_errors=True)
        profile = Path(self._profile.name)
        (profile / "user.js").write_text("".join(
            f"user_pref({json.dumps(name)}, {json.dumps(value)});\n"
            for name, value in _PREFERENCES.items()))
        self._place = Place()
        self._place.spawn(program, "--headless", "--marionette", "--no-remote", "--profile",
                          profile, env={"HOME": str(profile)}, stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL)
        self._socket = socket.socket()
        self._stream = self._socket.makefile("rb")

    def start(self) -> None:
        port_file = Path(self._profile.name, "MarionetteActivePort")
        port = wait_until(lambda: port_file.read_text() if port_file.exists() else "",
                          "Firefox to listen")
        self._socket.settimeout(TIMEOUT)
        self._socket.connect(("127.0.0.1", int(port)))
        self._receive()
        self.call("NewSession")

    def close(self) -> None:
        self._stream.close()
        self._socket.close()
        self._place.close()
        self._profile.cleanup()

    def _receive(self) -> Any:
        size = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        assert size, "Firefox has ended"
        return json.loads(self._stream.read(int(size)))

    def call(self, command: str, **parameters: object) -> Any:
        """One of WebDriver's commands, such as Navigate or Back."""
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._socket.sendall(b"%d:%s" % (len(message), message))
        _, _, error, result = self._receive()
        assert not error, error
        return result.get("value") if isinstance(result, dict) else result

    def each(self, selector: str, expression: str = "e.innerText") -> list[Any]:
        """The expression's value for each element e."""
        return list(self.call("ExecuteScript", args=[selector], script=(
            f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})")))

    def click(self, selector: str) -> None:
        [element] = self.call("FindElement", using="css selector", value=selector).values()
        self.call("ElementClick", id=element)
