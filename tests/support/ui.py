"""`berth ui` as a process, and headless Chromium on its page."""

import asyncio
import os
import re
import shutil
import signal
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from playwright.async_api import async_playwright, expect

from berth.tools.sandbox.processes import berth_command
from tests.support.live import START_PATIENCE

# A first answer compiles the kernels.
expect.set_options(timeout=START_PATIENCE * 1000)
LAPTOP = {"width": 1366, "height": 768}
_WALK = """() => {
  const lines = [];
  for (let key = "Home"; ; key = "ArrowRight") {
    document.getElementById("viewport").dispatchEvent(new KeyboardEvent("keydown", { key }));
    const line = document.getElementById("readout").textContent;
    if (line === lines.at(-1)) return lines;
    lines.push(line);
  }
}"""


@asynccontextmanager
async def serving(*arguments, stdin=None, env=None):
    """Runs `berth` until it has printed the page's address. It must end cleanly on Ctrl-C."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *berth_command(*arguments), stdin=pipe, stdout=pipe, env=os.environ | (env or {})
    )
    try:
        process.stdin.write(stdin or b"")
        process.stdin.close()
        said = ""
        while not (url := re.search(r"(http://127\.0\.0\.1:\d+)/\?token=(\S+)", said)):
            line = await process.stdout.readline()
            assert line, said
            said += line.decode()
        yield SimpleNamespace(url=url[0], origin=url[1], token=url[2], said=said, pid=process.pid)
    finally:
        if process.returncode is None:
            process.send_signal(signal.SIGINT)
        await process.communicate()
    assert process.returncode == 0


@asynccontextmanager
async def chromium():
    program = os.environ.get("BERTH_CHROMIUM") or shutil.which("chromium")
    if not program and not os.environ.get("BERTH_REQUIRE_CHROMIUM"):
        pytest.skip("these tests need chromium on PATH, or its path in BERTH_CHROMIUM")
    async with async_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        browser = await playwright.chromium.launch(executable_path=program, args=flags)
        yield browser
        await browser.close()


class Tab:
    def __init__(self, page, site):
        self.page, self._site = page, site
        self.panel, self.legend = page.locator("#panel"), page.locator("#legend")
        self.node, self.readout = page.locator("#node"), page.locator("#readout")

    @classmethod
    @asynccontextmanager
    async def on(cls, browser, site):
        """Fails if a script throws, breaks the page's policy, or asks anything of another host."""
        faults = []
        async with await browser.new_context(viewport=LAPTOP) as context:
            page = await context.new_page()
            page.set_default_timeout(START_PATIENCE * 1000)
            page.on("pageerror", lambda error: faults.append(error.stack))
            page.on("console", lambda m: "Failed to load" in m.text or faults.append(m.text))
            page.on("request", lambda r: r.url.startswith(site.origin) or faults.append(r.url))
            yield cls(page, site)
        assert faults == []

    async def open(self, view=""):
        await self.page.goto(f"{self._site.url}#/{view}")

    async def shows(self, *texts):
        for text in texts:
            await expect(self.panel).to_contain_text(text)

    async def follow(self, name):
        await self.page.get_by_role("link", name=name).first.click()

    async def press(self, name):
        await self.page.get_by_role("button", name=name).first.click()

    async def readouts(self):
        """What the map says of each node, by name, as the arrow keys reach them."""
        lines = await self.page.evaluate(_WALK)
        return {name: parts for name, *parts in (each.split(" · ") for each in lines)}

    async def command(self):
        return await self.panel.locator(".source code").last.inner_text()
