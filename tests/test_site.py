"""The hooks behind the manual's site. ``make docs`` builds it, strictly."""

import pytest

pytest.importorskip("mkdocs")

from docs.site_hooks import navigation, with_site_links  # noqa: E402


def test_the_navigation_follows_the_contents_and_loses_no_page():
    contents = "# Top\n[A](a.md)\n## First\n[B](b.md), [part](a.md#part), [A](a.md)\n## Second\n[B again](b.md)\n"
    assert navigation(contents, ["index.md", "a.md", "b.md", "new.md"]) == [
        {"Contents": "index.md"},
        {"First": [{"B": "b.md"}, {"A": "a.md"}]},
        {"More": ["new.md"]},
    ]


def test_links_that_leave_the_docs_stay_on_the_site():
    page = with_site_links("See [it](../examples/forecast.py), [new](../CHANGELOG.md).\n[it](../examples/forecast.py)")
    assert page.startswith("See [it](examples.md), [new](changelog.md).\n```python") and "horizon=12" in page
