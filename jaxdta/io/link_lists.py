"""Lists of link ids in one cell. Spaces separate them, and an id that has spaces is quoted."""

import re

_ITEM = re.compile(r'"(?:[^"]|"")*+"(?!\S)|\S+')


def as_item(link_id: str) -> str:
    return '"{}"'.format(link_id.replace('"', '""')) if _spaced(link_id) else link_id


def split_items(cell: str) -> list[str]:
    """Quotes that hold no space are part of the id."""
    if '"' not in cell:
        return cell.split()
    return [
        item[1:-1].replace('""', '"') if _spaced(item) else item for item in _ITEM.findall(cell)
    ]


def _spaced(text: str) -> bool:
    return len(text.split()) > 1
