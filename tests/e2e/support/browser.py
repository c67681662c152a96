"""Drives headless Chromium as a user of the daemon's page would."""

import io

import numpy as np
from harness import PATIENCE_SECONDS
from PIL import Image
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

DESKTOP = {"width": 1280, "height": 860, "deviceScaleFactor": 1, "mobile": False}
PHONE = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": True}


class Browser:
    def __init__(self, program, driver):
        options = webdriver.ChromeOptions()
        options.binary_location = program
        for flag in (
            "--headless",
            "--no-sandbox",  # It needs rights that containers lack.
            "--disable-dev-shm-usage",
            "--disable-gpu",
            "--disable-component-update",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--force-color-profile=srgb",
            "--hide-scrollbars",
        ):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        # Given a driver's path, Selenium looks for none and downloads none.
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(driver))
        self.driver.command_executor.client_config.timeout = PATIENCE_SECONDS

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.driver.quit()

    def open(self, address, screen=DESKTOP, scheme="light"):
        command = self.driver.execute_cdp_cmd
        command("Emulation.setDeviceMetricsOverride", screen)
        command("Emulation.setTouchEmulationEnabled", {"enabled": screen["mobile"]})
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        command("Emulation.setEmulatedMedia", {"features": features})
        self.driver.get(f"http://{address}/")
        self.wait(lambda: self.text("#health") != "Connecting")

    def leave(self):
        """Gives the page's exceptions and breaches of its policy, but not its failed calls."""
        self.driver.get("about:blank")
        log = self.driver.get_log("browser")
        return [entry["message"] for entry in log if entry["source"] != "network"]

    def wait(self, condition):
        return WebDriverWait(self.driver, PATIENCE_SECONDS, 0.05).until(lambda _: condition())

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def each(self, selector, expression):
        """A JavaScript expression's value for every matching element `e`, at one moment."""
        script = f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})"
        return self.driver.execute_script(script, selector)

    def texts(self, selector):
        """Of the elements that are shown."""
        texts = self.each(selector, "e.checkVisibility() ? e.textContent : null")
        return [text for text in texts if text is not None]

    def text(self, selector):
        return "".join(self.texts(selector))

    def boxes(self, selector):
        """Left, top, right and bottom of each element, on the screen."""
        rectangles = self.each(selector, "e.getBoundingClientRect().toJSON()")
        return np.array([[r["left"], r["top"], r["right"], r["bottom"]] for r in rectangles])

    def pixels(self, selector):
        png = self.find(selector).screenshot_as_png
        return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"), int)

    def choose(self, model):
        self.wait(lambda: model in self.each("#model option", "e.value"))
        Select(self.find("#model")).select_by_index(
            self.each("#model option", "e.value").index(model)
        )

    def pick(self, photo, picker="#file"):
        self.find(picker).send_keys(str(photo))

    def drop(self, photo):
        data = {"items": [], "files": [str(photo)], "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            event = {"type": kind, "x": 200, "y": 300, "data": data}
            self.driver.execute_cdp_cmd("Input.dispatchDragEvent", event)

    def paste(self, photo):
        self.driver.execute_script(
            """const clipboardData = new DataTransfer();
               clipboardData.items.add(new File([new Uint8Array(arguments[0])], "image"));
               const event = new ClipboardEvent("paste", {clipboardData, bubbles: true});
               document.body.dispatchEvent(event);""",
            list(photo.read_bytes()),
        )

    def outcome(self):
        """Waits for the answer to a photo, and gives its error if it has one."""
        self.wait(lambda: " pixels " in self.text("#summary") or self.text("#photo-error"))
        return self.text("#photo-error")

    def findings(self):
        assert self.outcome() == ""
        return self.texts("#findings .label")

    def ask(self, model, photo):
        self.choose(model)
        self.pick(photo)
        return self.findings()
