from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.console import Scene
from tests.support.deployment import Deployment
from tests.support.programs import find_chromium
from tests.support.resend import Resend


@pytest.fixture(scope="module")
def scene(servers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    with closing(Resend()) as resend, closing(Deployment(servers, folder).init()) as deployment:
        scene = Scene(deployment, resend)
        yield scene
        scene.app.close()


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)  # for a slow host
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium())
    expect.set_options(timeout=None)


@pytest.fixture
def open_page(browser, scene):
    """Signs in, in a new browser. A `link` can be to the portal.

    Afterwards it checks that no text ran as a script, that our own script did not fail, and that
    nothing came from another host.
    """
    contexts, faults = [], []

    def open_(name="ada", role="admin", link=None, **look):
        link = link or scene.link(name, role)
        site = "/".join(link.split("/")[:3])
        contexts.append(context := browser.new_context(base_url=site, **look))

        def note_foreign(request):
            if not request.url.removeprefix("blob:").startswith(f"{site}/"):
                faults.append(request.url)

        context.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        context.on("weberror", lambda failure: faults.append(failure.error))
        context.on("requestfinished", note_foreign)
        page = context.new_page()
        page.goto(link)
        return page

    yield open_
    for context in contexts:
        context.close()
    assert faults == []
