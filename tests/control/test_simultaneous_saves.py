"""Of two console forms that are saved at the same moment, neither silently undoes the other."""

import re
from concurrent.futures import ThreadPoolExecutor

from tests.support.folder import Folder
from tests.support.people import Person


def post_at_once(admin, url, forms):
    """The forms that were saved."""
    csrf = {"csrf": admin.http.cookies["trunkline-csrf"]}
    with ThreadPoolExecutor(len(forms)) as pool:
        replies = list(pool.map(lambda form: admin.http.post(url, data=csrf | form), forms))
    assert {reply.status_code for reply in replies} <= {303, 409, 422}
    return [form for form, reply in zip(forms, replies, strict=True) if reply.status_code == 303]


def test_only_one_save_of_the_same_revision_succeeds(up):
    admin, user = Person(up, admin=True), Person(up)
    page = admin.visit(f"/console/acme/users/{user.name}")
    revision = re.search(r'name="revision" value="(\d+)"', page.text)[1]
    forms = [{"revision": revision, "spec/password": f"password-{number}"} for number in range(8)]
    [saved] = post_at_once(admin, page.url, forms)
    assert user.try_password(saved["spec/password"]).status_code == 303


def test_a_member_whose_removal_was_confirmed_stays_removed(up):
    admin, apps = Person(up, admin=True), [f"leaver-{number}" for number in range(8)]
    up.apply({"apps": {name: up.app() for name in apps}})
    folder = Folder(up, roles={"Automation Developer": [f"app:{name}" for name in apps]})
    page = admin.visit(f"/console/acme/tenants/{folder.tenant}/folders/{folder.key}/roles").raise_for_status()
    forms = [{"role": "Automation Developer", "member": f"app:{name}", "remove": "1"} for name in apps]
    removed = {form["member"] for form in post_at_once(admin, page.url, forms)}
    role = up.api.get(f"/orgs/acme/tenants/{folder.tenant}/folders/Shared/roles/Automation Developer").json()
    assert removed
    assert not removed.intersection(role["spec"].get("members", ()))
