"""Photograph the top of the demo's report: python scripts/picture_report.py docs/report.png

Needs the `dev` extra, and Chromium on PATH.
"""

import io
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from survmark.cli import main

WIDTH = 944
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    main(["demo", "--out", folder])
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
    page = browser.new_page(viewport={"width": WIDTH, "height": 1400}, device_scale_factor=2)
    page.goto((Path(folder) / "report.html").as_uri())
    box = page.locator(".figures").first.bounding_box()
    shot = page.screenshot(
        clip={"x": 0, "y": 12, "width": WIDTH, "height": box["y"] + box["height"] + 8}
    )

picture = Image.open(io.BytesIO(shot)).convert("RGB")
picture.quantize(128, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
    sys.argv[1], optimize=True
)
