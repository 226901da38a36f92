"""One interface to a tab of Chromium, through Playwright, and of Firefox, through Selenium."""

import json
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from tests.tools import program


class Tab:
    """What both browsers do alike. A subclass opens, runs, presses, clicks and downloads."""

    def each(self, selector, expression="one.textContent"):
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.run(f"{found}.map((one) => {expression})")

    def text(self, selector):
        return self.each(selector)[0]

    def type(self, text):
        self.press(*("Enter" if letter == "\n" else letter for letter in text))

    def search(self, query):
        self.press("/")
        self.type(f"{query}\n")

    def filter(self, value):
        self.each("#filter", f"(one.value = '{value}', one.dispatchEvent(new Event('change')))")

    def save(self, path=None):
        """Without a path, the table is named as a browser does it: never over another file."""
        name, content = self._download()
        numbered = (Path(name.replace(".csv", f" ({n}).csv" if n else ".csv")) for n in count())
        (path or next(one for one in numbered if not one.exists())).write_bytes(content)

    def wait_for(self, condition):
        deadline = time.monotonic() + 30
        while not (found := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return found


class ChromiumTab(Tab):
    def __init__(self, context):
        self.context, self.page, self.faults = context, context.new_page(), []
        self.page.on("pageerror", lambda error: self.faults.append(error))
        self.page.on("console", lambda one: one.type == "error" and self.faults.append(one.text))
        self.page.on("dialog", lambda dialog: dialog.accept())

    def open(self, path):
        self.page.goto(path.absolute().as_uri())
        return self

    def another(self):
        return ChromiumTab(self.context)

    def run(self, expression):
        assert self.faults == []
        return self.page.evaluate(expression)

    def press(self, *keys):
        for key in keys:
            (self.page.keyboard.press if key.isascii() else self.page.keyboard.type)(key)

    def click(self, selector, number=0, shift=False):
        self.page.locator(selector).nth(number).click(modifiers=["Shift"] * shift)

    def resize(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})

    def _download(self):
        with self.page.expect_download() as download:
            self.click("#save")
        return download.value.suggested_filename, download.value.path().read_bytes()

    def photograph(self, path):
        self.page.screenshot(path=path)


class FirefoxTab(Tab):
    def __init__(self, driver, downloads):
        driver.switch_to.new_window("tab")
        self._driver, self._handle, self._downloads = (
            driver,
            driver.current_window_handle,
            downloads,
        )

    @property
    def driver(self):
        if self._driver.current_window_handle != self._handle:
            self._driver.switch_to.window(self._handle)
        return self._driver

    def open(self, path):
        self.driver.get(path.absolute().as_uri())
        self.run("addEventListener('error', (event) => { window.fault = event.message; })")
        return self

    def another(self):
        return FirefoxTab(self._driver, self._downloads)

    def run(self, expression):
        fault, value = self.driver.execute_script(f"return [window.fault, {expression}]")
        assert fault is None
        return value

    def press(self, *keys):
        from selenium.webdriver import ActionChains, Keys

        codes = (getattr(Keys, k.removeprefix("Arrow").upper()) if k[1:] else k for k in keys)
        ActionChains(self.driver).send_keys(*codes).perform()

    def click(self, selector, number=0, shift=False):
        from selenium.webdriver import ActionChains, Keys

        target = self.driver.find_elements("css selector", selector)[number]
        if shift:
            chain = ActionChains(self.driver, 0).key_down(Keys.SHIFT).click(target)
            chain.key_up(Keys.SHIFT).perform()
        else:
            target.click()

    def resize(self, width, height):
        # A window cannot be made as narrow as a phone, but its viewport can.
        viewport = {"width": width, "height": height}
        self.driver.browsing_context.set_viewport(context=self._handle, viewport=viewport)

    def _download(self):
        self.click("#save")
        table = self.wait_for(lambda: next(self._downloads.glob("review*.csv"), None))
        self.wait_for(lambda: table.exists() and table.read_bytes().endswith(b"\r\n"))
        content = table.read_bytes()
        table.unlink()
        return table.name, content

    def photograph(self, path):
        self.driver.save_screenshot(path)


@contextmanager
def chromium():
    """Yields a function that opens a tab with nothing in its storage."""
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=quiet)
        yield lambda: ChromiumTab(browser.new_context(offline=True))
        browser.close()


@contextmanager
def firefox(downloads):
    """As `chromium`. Firefox gives each local file a storage of its own."""
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = program("firefox-esr"), True
    options.unhandled_prompt_behavior = "accept"
    options.add_argument("-headless")
    options.set_preference("network.dns.disabled", True)  # The page is local: call no one.
    options.set_preference("network.proxy.type", 0)
    # As users have it. Without this, geckodriver lets all local files share one storage.
    options.set_preference("security.fileuri.strict_origin_policy", True)
    options.set_preference("dom.disable_beforeunload", True)  # Or unsaved tabs block quitting.
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(downloads))
    options.set_preference("browser.download.alwaysOpenPanel", False)
    with webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver"))) as driver:
        driver.set_window_size(1280, 900)
        yield lambda: FirefoxTab(driver, downloads)
