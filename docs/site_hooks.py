"""What MkDocs needs beyond the pages as GitHub shows them: a navigation, and the files outside docs/."""

import pkgutil
import re
from inspect import cleandoc
from pathlib import Path

import griffe
from mkdocs.structure.files import File

REPOSITORY = Path(__file__).parent.parent
CHANGELOG = "changelog.md"


def on_files(files, config):
    changes = (REPOSITORY / "CHANGELOG.md").read_text(encoding="utf-8").replace("](docs/", "](")
    files.append(File.generated(config, CHANGELOG, content=changes))
    contents = with_site_links((REPOSITORY / "docs/index.md").read_text(encoding="utf-8"))
    config.nav = navigation(contents, [file.src_uri for file in files.documentation_pages()])
    return files


def on_page_markdown(markdown, **_):
    return with_site_links(markdown)


def navigation(contents, pages):
    """A section for each heading of the contents, with the pages that are first linked under it."""
    unlisted, sections = set(pages) - {"index.md"}, [{"Contents": "index.md"}]
    for section in re.split(r"^## ", contents, flags=re.MULTILINE)[1:]:
        entries = []
        for title, page in re.findall(r"\[([^\]]+)\]\(([^)#]+)\)", section):
            if page in unlisted:
                unlisted.remove(page)
                entries.append({title: page})
        if entries:
            sections.append({section.partition("\n")[0]: entries})
    return sections + ([{"More": sorted(unlisted)}] if unlisted else [])


def with_site_links(markdown):
    """A link to an example becomes its code where it stands alone on a line, and elsewhere leads to the gallery."""

    def code(link):
        return f'```python title="{link[1]}"\n{(REPOSITORY / link[1]).read_text(encoding="utf-8")}```'

    markdown = re.sub(r"^\[[^\]]+\]\(\.\./(examples/\w+\.py)\)$", code, markdown, flags=re.MULTILINE)
    markdown = re.sub(r"\]\(\.\./examples/\w+\.py\)", "](examples.md)", markdown)
    return markdown.replace("](../CHANGELOG.md", f"]({CHANGELOG}")


class DecoratedDocstrings(griffe.Extension):
    """A decorator adds the options that ``predict``, ``check`` and ``suggest`` share, which their source lacks."""

    def on_function_instance(self, *, func, **_):
        if func.docstring and func.decorators and func.parent.is_module:
            func.docstring.value = cleandoc(pkgutil.resolve_name(f"{func.parent.path}:{func.name}").__doc__)
