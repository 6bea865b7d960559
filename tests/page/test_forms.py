import re

from playwright.sync_api import expect

from tests.page.browsing import DECIDE, READ

TYPED = {
    "Day": "2031-05-06",
    "Starts at": "2031-05-06T15:00",
    "Doors open": "14:30",
    "Length": "90 Minutes",
    "Deposit": " 19,90 ",
    "Postcode": "0150",
}


def field(tab, label):
    return tab.card.get_by_label(re.compile(rf"^{label}( \(optional\))?$"))


def fill(tab, **changed):
    for label, text in (TYPED | changed).items():
        field(tab, label).fill(text)
    field(tab, "Room").select_option(label="Main hall")


def test_dates_decimals_choices_and_lists_have_controls_of_their_own(visit):
    ann = visit(timezone_id="Asia/Kolkata").ask(["book", {}])
    fill(ann)
    assert field(ann, "Starts at").get_attribute("type") == "datetime-local"
    field(ann, "Live music").check()
    for name in ("Al", "Bo", "Cy"):
        ann.button("Add to Guests").click()
        expect(field(ann, "Name").last).to_be_focused()
        ann.page.keyboard.type(name)
    field(ann, "Age").last.fill("7")
    ann.button("Remove Guests 2").click()
    ann.button("Add to Labels").click()
    labels = ann.card.get_by_role("group", name="Labels 1")
    labels.get_by_label("Name").fill("floor")
    labels.get_by_label("Value").fill("2")
    field(ann, "Host").select_option(label="Guest")
    ann.card.get_by_role("group", name="Host").get_by_label("Name").fill("Di")
    ann.button("Send answer").click()
    ann.rests()
    assert ann.ran() == [
        {
            "day": "2031-05-06",
            "starts_at": "2031-05-06T15:00:00+05:30",
            "doors_open": "14:30:00",
            "length": "PT1H30M",
            "deposit": "19.90",
            "room": "main_hall",
            "extras": ["live_music"],
            "guests": [{"name": "Al", "age": None}, {"name": "Cy", "age": 7}],
            "host": {"name": "Di", "age": None},
            "labels": {"floor": 2},
            "postcode": "0150",
        }
    ]


def test_numbers_and_lengths_of_time_are_read_as_people_type_them_or_not_at_all(ann, proxy):
    ann.ask(["book", {}])
    fill(ann)
    proxy.refuse(DECIDE, 422, times=9)
    for length, deposit, sent in (
        ("1h 30m", "1,250.50", ("PT5400S", "1250.50")),
        ("500 ms", "1.250,5", ("PT0.5S", "1250.5")),
        ("1 Day, 2 hours and 1,5 min", "1\u202f250", ("PT93690S", "1250")),
        ("2 weeks", "1.250", ("PT1209600S", "1.250")),
    ):
        fill(ann, Length=length, Deposit=deposit)
        with ann.page.expect_request(re.compile("/api/approvals/")) as request:
            ann.button("Send answer").press("Enter")
        data = request.value.post_data_json["data"]
        assert (data["length"], data["deposit"]) == sent
        expect(ann.alert).to_be_visible()
    for length, deposit in (("2 semanas", "1,250"), ("1,500 days", "1,2,3"), ("1h 30", "1 25")):
        fill(ann, Length=length, Deposit=deposit)
        ann.button("Send answer").press("Enter")
        expect(ann.card.locator(".field-error")).to_contain_text(["length of time", "a number"])


def test_errors_are_in_a_persons_words_beside_their_fields_and_then_clear(ann, proxy):
    def says(label, words):
        expect(field(ann, label)).to_have_accessible_description(re.compile(words))

    ann.ask(["book", {}])
    fill(ann, Length="a while", Deposit="0", Postcode="15", **{"Starts at": ""})
    field(ann, "Starts at").press_sequentially("05 tomorrow 3pm")
    ann.button("Send answer").click()
    says("Starts at", "Fill in all of this")
    says("Length", "Enter a length of time")
    says("Deposit", "greater than 0")
    expect(field(ann, "Starts at")).to_be_focused()
    assert proxy.count(DECIDE) == 0

    fill(ann, Postcode="15")
    expect(ann.card.locator(".field-error")).to_have_count(0)
    ann.button("Send answer").click()
    expect(field(ann, "Postcode")).to_have_attribute("aria-invalid", "true")
    expect(ann.card).not_to_contain_text(re.compile(r"\\d|schema|JSON"))

    fill(ann)
    ann.button("Add to Guests").click()
    field(ann, "Name").fill("Al")
    fields = {"day": "Value error, We are closed", "guests.0.name.str": "Not on the list."}
    proxy.answer(DECIDE, 422, {"error": {"message": "Invalid answer", "fields": fields}})
    ann.button("Send answer").click()
    says("Day", r"^We are closed\.$")
    says("Name", r"^Not on the list\.$")
    expect(ann.card.locator(".field-error")).to_have_count(2)


def test_an_answer_that_its_own_validator_refuses_comes_back_with_the_reason(ann, proxy):
    def with_refusal(history):
        first, *again = history["messages"][-1]["metadata"]["approvals"].values()
        for question in again:
            refusal = {"fields": {"day": "We are closed at weekends"}}
            question.setdefault("refusal", {**refusal, "data": first["votes"][0]["data"]})

    ann.ask(["book", {}])
    proxy.rewrite(READ, with_refusal)
    fill(ann, Day="2031-05-04")
    ann.button("Send answer").click()
    expect(field(ann, "Day")).to_have_accessible_description("We are closed at weekends.")
    expect(ann.page.locator(".badge.good")).to_have_count(0)
    expect(field(ann, "Starts at")).to_have_value(TYPED["Starts at"])
    field(ann, "Day").fill(TYPED["Day"])
    ann.button("Send answer").click()
    ann.rests()
    assert [(each["day"], each["deposit"]) for each in ann.ran()] == [(TYPED["Day"], "19.90")]
