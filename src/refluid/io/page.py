"""A description and its graph as one page, with no scripts and nothing to fetch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

from refluid.io.describing import Description, Entry, facts
from refluid.io.layout import ROW_HEIGHT, Box, arrange
from refluid.ir import OPERATORS, Block, Operator, Program, show_shape
from refluid.ir.attributes import INERT
from refluid.ir.dataflow import is_persistable, reads, writes

_BOX_HEIGHT, _MARGIN, _LONGEST_LABEL = 44, 12, 44
_STYLE = """
:root { color-scheme: light dark; --line: #8a94a3; --op: light-dark(#f3f5f8, #262c36);
  --weighted: light-dark(#dceafd, #1d3a5f); --end: light-dark(#dcf3e1, #1e4429);
  --missing: light-dark(#fde0dd, #63241e) }
body { font: 15px/1.45 system-ui, sans-serif; margin: 0; display: flex; height: 100vh }
aside, main { overflow: auto; padding: 0 1.4em 1.4em; box-sizing: border-box }
aside { flex: 0 0 min(34em, 42%); border-right: 1px solid var(--line); overflow-wrap: anywhere }
main { flex: 1 } h1 { font-size: 1.25em } h2 { font-size: 1em; margin: 1.4em 0 .4em }
th { text-align: left; white-space: nowrap } th, td { padding: .1em 1em .1em 0; vertical-align: top }
pre.missing { white-space: pre-wrap }
.entries { overflow-x: auto; white-space: nowrap }
pre { overflow-x: auto; background: var(--op); padding: .7em; font-size: .85em; margin: 0 }
svg { display: block; margin: auto } path { fill: none; stroke: var(--line); stroke-width: 1.3 }
rect { fill: var(--op); stroke: var(--line) } g:hover rect { stroke-width: 2.5 }
.weighted rect { fill: var(--weighted) } .end rect { fill: var(--end) }
.missing rect, pre.missing { fill: var(--missing); background: var(--missing) }
text { font: 12px ui-monospace, monospace; text-anchor: middle; fill: currentColor }
text:first-of-type { font-weight: bold }
@media (max-width: 800px) { body { display: block } aside { border: 0 } }
"""


@dataclass(slots=True)
class _Node:
    title: str
    subtitle: str
    tooltip: str
    style: str
    box: Box


def _node(title: str, subtitle: str, tooltip: str, style: str, sources: Iterable[Box]) -> _Node:
    title, subtitle = (
        text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "…"
        for text in (title, subtitle)
    )
    width = 20 + 7.3 * max(len(title), len(subtitle))
    return _Node(title, subtitle, tooltip, style, Box(width, list(dict.fromkeys(sources))))


def _declared(block: Block, name: str) -> str:
    variable = block.find(name)
    return "" if variable is None else str(variable.spec)


def _operator_node(op: Operator, sources: Iterable[Box]) -> _Node:
    lines = [
        f"{side} {slot}: {name} {_declared(op.block, name)}"
        for side, slots in (("in", op.inputs), ("out", op.outputs))
        for slot, names in slots.items()
        for name in names[:20]
    ]
    lines += [f"{key} = {value!r:.80}" for key, value in op.attrs.items() if key not in INERT]
    computed = writes(op)
    main = [*op.output("Out"), *op.output("Y"), *op.output("Output"), *computed]
    result = op.block.find(main[0]) if main else None
    subtitle = show_shape(result.shape) if result is not None and result.shape else ""
    subtitle = ", ".join(f"runs block {block.idx}" for block in op.sub_blocks) or subtitle
    weighted = any(is_persistable(op.block, name) for name in reads(op))
    style = "missing" if op.type not in OPERATORS else "weighted" if weighted else ""
    return _node(op.type, subtitle, "\n".join([op.type, *lines]), style, sources)


def _nodes(block: Block) -> list[_Node]:
    """Weights are not boxes: they tint the operator that reads them, and are in its tooltip."""
    nodes: list[_Node] = []
    makers: dict[str, Box] = {}

    def end(name: str, sources: Iterable[Box] = ()) -> Box:
        nodes.append(_node(name, _declared(block, name), name, "end", sources))
        return nodes[-1].box

    for op in (op for op in block.ops if op.type != "feed"):
        names = op.input("X") if op.type == "fetch" else reads(op)
        for name in names:
            if name not in makers and not is_persistable(block, name):
                makers[name] = end(name)
        sources = [makers[name] for name in names if name in makers]
        if op.type == "fetch" and names:
            end(names[0], sources)
        else:
            nodes.append(_operator_node(op, sources))
            makers |= dict.fromkeys(writes(op), nodes[-1].box)
    return nodes


def _drawing(block: Block) -> str:
    nodes = _nodes(block)
    if not nodes:
        return "<p>No operators.</p>"
    bends = arrange([node.box for node in nodes])
    boxes = [node.box for node in nodes] + bends
    parts = [f"M{bend.x:.0f} {bend.row * ROW_HEIGHT}v{_BOX_HEIGHT}" for bend in bends]
    for box in boxes:
        for source in box.sources:
            top, bottom = source.row * ROW_HEIGHT + _BOX_HEIGHT, box.row * ROW_HEIGHT
            start, stop, middle = f"{source.x:.0f}", f"{box.x:.0f}", (top + bottom) // 2
            parts.append(f"M{start} {top}C{start} {middle} {stop} {middle} {stop} {bottom}")
    shapes = [f'<path d="{"".join(parts)}"/>']
    shapes += [
        f'<g class="{node.style}" transform="translate({node.box.x:.0f} {node.box.row * ROW_HEIGHT})">'
        f"<title>{escape(node.tooltip)}</title>"
        f'<rect x="{-node.box.width / 2:.0f}" width="{node.box.width:.0f}" height="{_BOX_HEIGHT}" '
        f'rx="6"/><text y="18">{escape(node.title)}</text><text y="35">{escape(node.subtitle)}</text></g>'
        for node in nodes
    ]
    left = min(box.x - box.width / 2 for box in boxes) - _MARGIN
    width = max(box.x + box.width / 2 for box in boxes) + _MARGIN - left
    height = max(box.row for box in boxes) * ROW_HEIGHT + _BOX_HEIGHT + 2 * _MARGIN
    view = f"{left:.0f} {-_MARGIN} {width:.0f} {height}"
    return f'<svg width="{width:.0f}" height="{height}" viewBox="{view}">{"".join(shapes)}</svg>'


def _table(rows: Iterable[tuple[str, str]], first: str = "td") -> str:
    cells = (f"<tr><{first}>{escape(a)}</{first}><td>{escape(b)}</td></tr>" for a, b in rows)
    return f"<table>{''.join(cells)}</table>"


def _entries(title: str, entries: Sequence[Entry]) -> str:
    rows = ((entry.name or "(no name)", entry.type_text()) for entry in entries)
    return f'<h2>{title}</h2><div class="entries">{_table(rows)}</div>' if entries else ""


def as_html(about: Description, program: Program | None) -> str:
    load = escape("\n".join(about.load_with))
    side = [
        f"<h1>{escape(about.path)}</h1>",
        _table(facts(about).items(), "th"),
        *(f'<h2>Problem</h2><pre class="missing">{escape(text)}</pre>' for text in about.problems),
        _entries("Inputs", about.inputs),
        _entries("Outputs", about.outputs),
        f"<h2>Load it with</h2><pre>{load}</pre>",
        _entries("Tensors", about.tensors),
    ]
    graph = ["<p>These files hold no graph.</p>"]
    if program is not None:
        graph = [
            "<p>Point at a box for its variables and attributes. Green: inputs and outputs. "
            "Blue: reads weights. Red: refluid lacks it.</p>",
            *(f"<h2>Block {block.idx}</h2>{_drawing(block)}" for block in program.blocks),
        ]
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; """
        """style-src 'unsafe-inline'">"""
        f"<title>{escape(about.path)}</title><style>{_STYLE}</style>"
        f"<body><aside>{''.join(side)}</aside><main>{''.join(graph)}</main></body></html>"
    )
