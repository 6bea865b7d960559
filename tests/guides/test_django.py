"""docs/guides/django.md, in a project from `startproject`, on uvicorn and PostgreSQL."""

import httpx
import pytest

from tests.guides import projects
from tests.support.desk import ok, refused
from tests.support.server import Server

SETTINGS = """
INSTALLED_APPS += ["shop"]
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
DATABASES = {{"default": {{
    "ENGINE": "django.db.backends.postgresql", "HOST": "127.0.0.1", "PORT": {port},
    "NAME": "{database}", "USER": "owner", **{options},
}}}}
"""
SET_UP = """
from django.contrib.auth.models import Group, User
from django.core.management import call_command
from shop.models import Order, PaymentAccount

call_command("makemigrations", "shop")
call_command("migrate")
for name, group in (("ann", "admin"), ("fay", "Finance")):
    user = User.objects.create_user(name, password="password", is_staff=True)
    user.groups.add(Group.objects.create(name=group))
    PaymentAccount.objects.create(user=user, token=f"secret-{name}")
Order.objects.create(number="1001", user_id=1, total=40)
"""


async def signed_in(site, name):
    """Through Django's own form."""
    async with httpx.AsyncClient(base_url=site.url, timeout=60) as browser:
        form = {"username": name, "password": "password"}
        form["csrfmiddlewaretoken"] = (await browser.get("/admin/login/")).cookies["csrftoken"]
        return projects.visitor(site, **(await browser.post("/admin/login/", data=form)).cookies)


@pytest.mark.parametrize(
    "options",
    [{"CONN_MAX_AGE": 600}, {"CONN_HEALTH_CHECKS": True, "OPTIONS": {"pool": True}}],
    ids=["persistent", "pooled"],
)
async def test_the_guide_runs_and_tools_recover_when_connections_drop(tmp_path, options):
    with projects.shop(tmp_path) as site, open(tmp_path / "log", "w") as log:
        site.run("-m", "django", "startproject", "mysite", ".")
        projects.write_project("docs/guides/django.md", tmp_path)
        (tmp_path / "shop/__init__.py").touch()
        with (tmp_path / "mysite/settings.py").open("a") as settings:
            facts = {"port": site.server.port, "database": site.database, "options": options}
            settings.write(SETTINGS.format(**facts))
        site.run("manage.py", "shell", "-c", SET_UP)
        site.run("-m", "sayso", "create-table")
        with Server("mysite.asgi:application", site.env, tmp_path, log) as server:
            site.url = server.url
            ann, fay = [await signed_in(site, name) for name in ("ann", "fay")]
            renew = "UPDATE shop_paymentaccount SET token = 'secret-renewed' WHERE user_id = 1"
            await projects.refund_with_the_owners_token(site, ann, fay, renew)
            assert refused(await ann.get("/api/audit"))[0] == 403

            assert await projects.twenty_refunds(ann, fay) == ["ok"] * 20
            projects.drop_connections(site)
            assert await projects.twenty_refunds(ann, fay) == ["ok"] * 20

            ok(await ann.get("/api/chat"))
            site.sql("UPDATE auth_user SET password = 'changed' WHERE id = 1")
            assert refused(await ann.get("/api/chat"))[0] == 401
        assert "1001" in site.run("-m", "sayso", "audit", "--app", "mysite.asgi:app")
