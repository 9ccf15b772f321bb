"""The vessel graph as GraphML."""

from typing import Any
from xml.etree import ElementTree

import numpy as np

from tubemllm.biomarkers.graph import VesselGraph
from tubemllm.biomarkers.junctions import Junctions

NAMESPACE = "http://graphml.graphdrawing.org/xmlns"
TYPES = {bool: "boolean", int: "int", float: "double", str: "string"}


def write_graphml(graph: VesselGraph, junctions: Junctions, segments: list[dict[str, Any]]) -> str:
    """Return the graph as GraphML, without the values that could not be measured."""
    root = ElementTree.Element("graphml", xmlns=NAMESPACE)
    body = ElementTree.Element("graph", edgedefault="undirected")
    keys: set[str] = set()

    def add(tag: str, names: dict[str, str], values: dict[str, Any]) -> None:
        element = ElementTree.SubElement(body, tag, names)
        for name, value in values.items():
            if value is None:
                continue
            if (key := f"{tag}_{name}") not in keys:
                keys.add(key)
                about = {"id": key, "for": tag, "attr.name": name, "attr.type": TYPES[type(value)]}
                ElementTree.SubElement(root, "key", about)
            text = str(value).lower() if isinstance(value, bool) else str(value)
            ElementTree.SubElement(element, "data", key=key).text = text

    roles = {node: {"type": "crossing"} for nodes in junctions.crossings for node in nodes}
    for fork in junctions.forks:
        angle: Any = float(fork.angle) if np.isfinite(fork.angle) else None
        roles[fork.node] = {"type": "branching", "branching_angle_deg": angle}
    for node, (x, y) in enumerate(graph.nodes.round(2).tolist()):
        role = roles.get(node, {"type": "end" if graph.degrees[node] == 1 else "ring"})
        add("node", {"id": f"n{node}"}, {"x_px": x, "y_px": y} | role)
    for index, row in enumerate(segments):
        rows = graph.runs.rows(index)
        lists = {
            "centreline_x_px": graph.points[rows, 0],
            "centreline_y_px": graph.points[rows, 1],
            "widths_px": graph.widths[rows],
        }
        texts = {name: " ".join(f"{v:.2f}" for v in each.tolist()) for name, each in lists.items()}
        ends = {"source": f"n{row['from_node']}", "target": f"n{row['to_node']}"}
        add("edge", {"id": f"s{index}"} | ends, row | texts)
    root.append(body)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "UTF-8", xml_declaration=True).decode() + "\n"
