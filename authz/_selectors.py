"""Attribute selectors: XPath 1.0 into the XML that a request carries."""

from collections.abc import Callable
from typing import Any

from authz import _xml, names
from authz._evaluation import Evaluation, IndeterminateError
from authz.model import Selector

WHOLE_REQUEST = ""  # the category under which a 1.x or 2.0 request carries itself


def compile_selector(selector: Selector) -> Callable[[Evaluation], list[str]]:
    """A function that gives the texts of the selected nodes, or ValueError if the path is not valid."""
    # lxml cannot start a relative path at the document node, as 3.0 requires.
    from elementpath import ElementPathError, XPath1Parser, XPathContext, XPathNode

    try:
        path = XPath1Parser(dict(selector.namespaces)).parse(selector.path)
    except (ElementPathError, RecursionError) as error:
        raise ValueError(f"{selector.path!r} is not a valid XPath 1.0 path: {error}") from None

    def select(evaluation: Evaluation) -> list[str]:
        content = dict(evaluation.request.content).get(selector.category or WHOLE_REQUEST)
        if content is None:
            if selector.category is None:
                raise IndeterminateError(f"{selector.source}: this selector needs a 1.x or 2.0 request")
            return []
        try:
            root: Any = _xml.parse(content)  # elementpath takes lxml's trees, though its types do not say so
            context = XPathContext(root.getroottree(), item=None if selector.category else root)
            selected = list(path.select(context))
        except (ElementPathError, _xml.XmlError) as error:
            raise IndeterminateError(f"{selector.source}: {error}") from None
        texts = [node.string_value for node in selected if isinstance(node, XPathNode)]
        if len(texts) != len(selected):
            raise IndeterminateError(f"{selector.source}: the path must select nodes", names.SYNTAX_ERROR)
        return texts

    return select
