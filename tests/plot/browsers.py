"""Headless browsers that open a page from a file and reach no network. Tests that need a missing one are skipped."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager

import pytest

HELPERS = """
    window.textOf = (element) => element.textContent;
    window.plot = (id) => document.querySelector(`#${id} .plot`);
    window.names = (id) => [...plot(id).querySelectorAll(".annotation-text")].map(textOf);
    window.hovered = (id) => [...plot(id).querySelectorAll(".hovertext .line")].map(textOf);
    window.drawnRows = (id) => [...new Set(plot(id).data.flatMap((trace) => trace.customdata ?? []))];
    window.cells = (id) => [...document.querySelectorAll(`#${id} tr`)].map((tr) => [...tr.cells].map(textOf));
    window.place = (id, row) => {
        plot(id).scrollIntoView({ block: "center" });
        const trace = plot(id).data.find((each) => each.customdata?.includes(row));
        const [at, box] = [trace.customdata.indexOf(row), plot(id).querySelector(".nsewdrag").getBoundingClientRect()];
        const share = (value, { range: [low, high] }) => (value - low) / (high - low);
        const { xaxis, yaxis } = plot(id).layout;
        return [box.left + box.width * share(trace.x[at], xaxis), box.bottom - box.height * share(trace.y[at], yaxis)];
    };
"""
"""For both browsers. `place` gives where a row's point is in the window."""


@contextmanager
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("chromium is not on PATH")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # who cannot use Chromium's sandbox
    offline = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, chromium_sandbox=not is_root, args=offline)


@contextmanager
def firefox(profile):
    """Playwright drives only its own build of Firefox, so the system's is driven by Mozilla's Marionette."""
    marionette = pytest.importorskip("marionette_driver.marionette")
    program = shutil.which("firefox-esr") or shutil.which("firefox") or pytest.skip("firefox is not on PATH")
    settings = {
        "marionette.port": 0,  # any free one, which it then writes to a file
        "network.dns.disabled": "true",
        "network.captive-portal-service.enabled": "false",
        "network.connectivity-service.enabled": "false",
        "dom.events.testing.asyncClipboard": "true",
    }
    (profile / "user.js").write_text("".join(f'user_pref("{name}", {value});\n' for name, value in settings.items()))
    command = [program, "--headless", "--offline", "--no-remote", "--marionette", "--remote-allow-system-access"]
    environment = os.environ | {"HOME": str(profile), "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*command, "--profile", profile], env=environment, **quiet) as process:
        try:
            port, deadline = profile / "MarionetteActivePort", time.monotonic() + 120
            while not (port.exists() and port.read_text()):
                assert process.poll() is None and time.monotonic() < deadline, "Firefox did not start"
                time.sleep(0.1)
            driver = marionette.Marionette("127.0.0.1", int(port.read_text()))
            driver.start_session()
            yield driver
            driver.delete_session()
        finally:
            process.terminate()
