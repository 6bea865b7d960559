"""What a person writes is sent once, or is still there."""

import re

import pytest
from playwright.sync_api import expect

from tests.page.browsing import PNG, READ, SEND, pay, script

COUNT = script([["count", {}]])


def is_one_turn(tab):
    tab.rests()
    expect(tab.prompts).to_have_count(1)
    expect(tab.box).to_have_value("")
    expect(tab.alert).to_have_count(0)
    assert [message["role"] for message in tab.history()] == ["user", "assistant"]
    assert len(tab.ran()) == 1


@pytest.mark.parametrize("fault", ["drop_response", "delay_response", "repeat"])
def test_a_message_whose_response_is_lost_held_or_repeated_is_one_turn(ann, proxy, fault):
    getattr(proxy, fault)(SEND)
    is_one_turn(ann.say(COUNT))


@pytest.mark.parametrize("then", ["reload", "add a space", "write more"])
def test_the_page_checks_whether_a_message_landed_before_it_sends_again(ann, proxy, then):
    proxy.drop_response(SEND)
    outage = proxy.drop_request(READ, times=100)
    ann.stop_looking()
    ann.say(COUNT)
    expect(ann.alert).to_contain_text("reach the server")
    expect(ann.box).to_have_value(COUNT)
    outage.lift()
    if then == "reload":
        ann.page.reload()
    else:
        ann.say(COUNT + (" " if then == "add a space" else " please"))
    if then == "write more":
        expect(ann.alert).to_contain_text("Your earlier message did arrive")
        expect(ann.box).to_have_value(f"{COUNT} please")
    else:
        is_one_turn(ann)
    assert proxy.count(SEND) == 1


def test_a_message_that_never_left_is_sent_under_the_same_id(ann, proxy):
    proxy.drop_request(SEND)
    ann.say(COUNT)
    expect(ann.page.locator(".threads a").first).to_contain_text("Not sent")
    ann.page.reload()
    expect(ann.box).to_have_value(COUNT)
    is_one_turn(ann.say(f"{COUNT} "))
    sent = [r.post_data_json["message"]["id"] for r in ann.requests if r.url.endswith("/api/chat")]
    assert sent == [sent[0]] * 2


@pytest.mark.parametrize("way", ["leave", "reload"])
def test_a_slow_first_send_makes_one_chat_whatever_the_person_does(team, proxy, way):
    ann = team("ann")
    slow = proxy.delay_request(SEND)
    ann.say(COUNT)
    slow.wait()
    listed = ann.page.locator(".threads a")
    if way == "leave":
        ann.link("Approvals").click()
        listed.click()
        expect(ann.activity).to_have_text("Sending…")
        ann.link("New chat").click()
        expect(ann.prompts).to_have_count(0)
    else:
        ann.page.reload()
        expect(ann.page.get_by_role("main")).to_contain_text('"count"')
    slow.release()
    assert slow.done.wait(15)
    expect(listed).to_have_text([COUNT])
    listed.click()
    is_one_turn(ann)


def test_double_clicks_and_a_gateway_that_buffers(ann, proxy):
    proxy.buffer(SEND)
    ann.button("Which tools can you use?").dblclick()
    ann.rests()
    first = ann.history()[-1]["id"]
    with ann.page.expect_response("**/api/chat"):
        ann.button("Regenerate").dblclick()
    ann.rests()
    assert proxy.count(SEND) == 2
    _, reply = ann.history()
    assert reply["id"] != first
    expect(ann.alert).to_have_count(0)

    ann.say(script([["count", {"wait": "buffered"}]]))
    expect(ann.page.locator(".call")).to_contain_text("Running")
    ann.get("/test/release/buffered")
    expect(ann.reply).to_contain_text("All done.")
    expect(ann.page.locator(".call")).to_have_count(1)


def test_a_file_outlasts_a_first_send_a_failure_and_a_reload(ann, proxy):
    slow = proxy.delay_response(SEND)
    ann.say("First")
    ann.attach("dot.png", "image/png", PNG)
    expect(ann.button("Remove dot.png")).to_be_visible()
    slow.release()
    ann.rests()

    refused = proxy.refuse(SEND, 429, "Slow down.")
    ann.say("Second")
    refused.wait()
    ann.attach("notes.txt")
    expect(ann.box).to_have_value("Second")
    chips = ann.page.locator(".composer .chip")
    expect(chips).to_have_count(2)
    ann.page.reload()
    expect(chips).to_have_count(2)
    ann.button("Send").click()
    expect(ann.reply).to_contain_text("Second image/png text/plain")


def test_a_file_that_a_reload_cannot_keep_is_said_to_be_gone(ann):
    ann.page.evaluate("sessionStorage.filler = 'x'.repeat(5_000_000)")
    ann.attach("big.txt", content=b"x" * 1_000_000)
    ann.box.fill("See this")
    expect(ann.button("Remove big.txt")).to_be_visible()
    ann.page.reload()
    expect(ann.page.locator(".composer .chip")).to_contain_text("is gone. Attach it again.")
    ann.button("Send").click()
    expect(ann.alert).to_contain_text("Attach big.txt again, or remove it.")
    ann.attach("big.txt")
    expect(ann.page.locator(".composer .chip")).to_have_text("big.txt")
    ann.button("Send").click()
    expect(ann.reply).to_contain_text("See this text/plain")


def test_an_edit_outlasts_a_refusal_a_reload_and_the_loss_of_its_message(ann, proxy):
    ann.say("One").rests()
    ann.say("Two")
    expect(ann.reply).to_contain_text("You said: Two")
    ann.button("Edit message").last.click()
    editor = ann.page.get_by_label("Your message")
    editor.fill("Two, reworded")
    proxy.refuse(SEND, 429, "Slow down.")
    ann.button("Save and send").click()
    expect(ann.alert).to_contain_text("Slow down.")
    expect(editor).to_have_value("Two, reworded")
    ann.page.reload()
    expect(editor).to_have_value("Two, reworded")

    first = {**ann.history()[0], "parts": [{"type": "text", "text": "Edited elsewhere"}]}
    ann.page.request.post(f"{ann.api}/chat", data={"id": ann.thread_id, "message": first})
    ann.look()
    expect(ann.box).to_have_value("Two, reworded")
    expect(ann.alert).to_contain_text("The message that you were editing is gone")


def test_forms_outlast_a_lapsed_sign_in_and_a_reload(visit):
    rita = visit("rita").ask(["ship", {}], pay())
    rita.page.get_by_label("Speed").select_option(label="Express")
    rita.page.get_by_label("Floor").fill("3")
    rita.button("Edit").click()
    rita.page.get_by_label("Amount").fill("4")
    rita.stop_looking()
    rita.page.context.clear_cookies()
    rita.button("Send answer").click()
    expect(rita.page.get_by_role("status").first).to_contain_text("what you typed is kept")
    rita.page.get_by_label("Key").fill("a key that has been removed")
    rita.button("Sign in").click()
    expect(rita.alert).to_contain_text("it has been removed")
    rita.sign_in("rita")
    expect(rita.page.get_by_label("Floor")).to_have_value("3")
    rita.page.reload()
    rita.button("Send answer").click()
    expect(rita.page.get_by_text(re.compile("Answered by"))).to_be_visible()
    rita.button("Approve with changes").click()
    rita.rests()
    shipped = {"speed": "express", "floor": 3, "is_gift": False, "note": None}
    assert rita.ran() == [shipped, {"to": "Bo", "amount": 4}]
