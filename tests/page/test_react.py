"""The example in docs/guides/react.md, as written."""

import subprocess

import pytest
from playwright.sync_api import expect

from tests.page.browsing import helper, pay, script
from tests.support.docs import blocks

ENTRY = """
import { createRoot } from "react-dom/client";
import { Chat } from "./Chat";

createRoot(document.getElementById("root")!).render(<Chat id={location.hash.slice(1)} />);
"""


@pytest.fixture(scope="module")
def project(node_modules, tmp_path_factory):
    folder = tmp_path_factory.mktemp("react")
    (folder / "node_modules").symlink_to(node_modules)
    (folder / "Chat.tsx").write_text(*blocks("docs/guides/react.md", "tsx"))
    (folder / "main.tsx").write_text(ENTRY)
    return folder


def run(project, tool, options):
    command = [project / "node_modules/.bin" / tool, "main.tsx", *options.split()]
    done = subprocess.run(command, cwd=project, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_it_type_checks(project):
    options = "--target es2023 --module preserve --jsx react-jsx"
    run(project, "tsc", f"--strict --noEmit --skipLibCheck {options}")


def test_it_approves_rejoins_and_takes_a_hand_off(project, visit):
    bundle = run(project, "esbuild", "--bundle --minify --jsx=automatic")
    tab = visit(None, "/test/blank#react")
    page = tab.page
    page.context.add_cookies([{"name": "user", "value": "rae", "url": tab.origin}])
    # As a front end's own server would pass them on.
    page.route(
        "**/api/**", lambda r: r.continue_(url=r.request.url.replace("/api", "/hurried/api"))
    )
    page.add_script_tag(content=bundle)

    def reload():
        page.reload()
        page.add_script_tag(content=bundle)

    naps = [[["nap", {}]]] * 2
    tab.box.fill(script([pay()], *naps, ["Half", {"wait": "react"}, " and half"]))
    tab.box.press("Enter")
    expect(tab.button("Approve")).to_be_visible()
    reload()
    tab.button("Approve").click()
    answer = page.locator("article").last
    expect(answer).to_contain_text("Half")
    reload()
    expect(answer).to_contain_text("Half")
    tab.get("/test/release/react")
    expect(answer.locator("p")).to_have_text(["Half and half"])

    assert tab.get("/test/ran/react") == [{"to": "Bo", "amount": 5}]
    posted = [request.post_data_json for request in tab.requests if request.method == "POST"]
    assert not any("messages" in body for body in posted)
    assert any(body["message"].get("metadata", {}).get("continue") for body in posted)


def test_it_approves_a_sub_agents_job_and_shows_the_later_reply(project, visit):
    tab = visit(None, "/test/blank#later")
    tab.page.context.add_cookies([{"name": "user", "value": "rae", "url": tab.origin}])
    tab.page.route(
        "**/api/**", lambda r: r.continue_(url=r.request.url.replace("/api", "/hurried/api"))
    )
    tab.page.add_script_tag(content=run(project, "esbuild", "--bundle --minify --jsx=automatic"))
    last = tab.page.locator("article").last

    tab.box.fill(script([helper([["deploy", {}]])]))
    tab.box.press("Enter")
    tab.button("Approve").click()
    expect(last).to_contain_text("deploy {} input-available")
    tab.box.fill("Meanwhile")
    tab.box.press("Enter")
    expect(last).to_have_text("You said: Meanwhile")
    [ran] = tab.get("/test/ran/later")
    url = f"{tab.origin}/hurried/api/callbacks/{ran['token']}"
    tab.page.request.post(url, data={"built": True})
    expect(last).to_have_text("Here is the news.")
