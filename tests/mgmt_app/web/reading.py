"""Read a page as a person does: by its headings and labels."""

from playwright.sync_api import expect


def settled(page):
    """Wait for every part and chart."""
    expect(page.locator("[aria-busy], .chart:not(:has(svg))")).to_have_count(0)
    return page


def tile(page, name):
    return page.locator(".tile").filter(has=page.get_by_text(name, exact=True)).locator(".figure")


def rows(page, name):
    """A table's rows, each by column. A chart's table is read even while it is folded away."""
    region = page.locator(f".scroll[aria-label={name!r}]").first
    head, *body = region.evaluate(
        "box => [...box.querySelectorAll('tr')].map(row => [...row.cells].map(cell => cell.textContent))"
    )
    return [dict(zip(head, (" ".join(cell.split()) for cell in row), strict=False)) for row in body]


def column(page, table, name):
    return [row[name] for row in rows(page, table)]


def drawn(page, title):
    """The values of each series that Plotly holds."""
    chart = settled(page).locator("figure").filter(has_text=title).locator(".chart").first
    return dict(chart.evaluate("chart => chart.data.map(trace => [trace.name, trace.y])"))
