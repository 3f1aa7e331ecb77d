"""Read a model file's bytes, and parse those of XML."""

from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder

from jointwise._checks import ModelError, suggestion

_MOST_BYTES = 256 << 20
# Robots' files often have these, and they lose nothing: a declaration that comes late or has an odd version, a prefix
# that is never declared, stray bytes after the end, and a comment with hyphens or in another encoding.
_HARMLESS = ("WAR_", "ERR_RESERVED_XML_NAME", "ERR_UNKNOWN_VERSION", "NS_", "ERR_DOCUMENT_END")
_HARMLESS_IN_COMMENTS = ("ERR_HYPHEN_IN_COMMENT", "ERR_INVALID_ENCODING")


class Document(NamedTuple):
    root: Element  # With no comments, and with each tag on its own line still, for the messages of MuJoCo's compiler.
    fault: str  # Why it is not well formed. The tree may then lack a part.


def read_bytes(path: Path) -> bytes:
    try:
        if path.is_dir():
            raise ModelError(f"{path} is a folder. Give the model file in it.")
        if path.stat().st_size > _MOST_BYTES:
            raise ModelError(f"{path} is over {_MOST_BYTES >> 20} MB, the most for a model file. Is it the right file?")
        return path.read_bytes()
    except FileNotFoundError:
        others = [other.name for other in path.parent.glob("*") if other.suffix.lower() in (".xml", ".urdf", ".json")]
        raise ModelError(
            f"There is no file {path}. {suggestion(path.name, others) if others else 'Check the path.'}"
        ) from None
    except OSError as error:
        raise ModelError(f"{path} cannot be read: {error.strerror}.") from None


def parse_xml(raw: bytes) -> Document:
    from lxml import etree

    parser = etree.XMLParser(recover=True, remove_pis=True, huge_tree=True)
    root = etree.fromstring(raw.replace(b"--->", b" -->"), parser) if raw else None  # As a rule of hyphens ends.
    faults = [
        f"at line {one.line}, {one.message}"
        for one in parser.error_log
        if not one.type_name.startswith(_HARMLESS + _HARMLESS_IN_COMMENTS)
    ]
    if root is None:
        raise ValueError("It holds no XML element. Check that it is whole, and is in the encoding that it declares.")
    faults += [
        f"a comment before line {one.sourceline} ends badly" for one in root.iter(etree.Comment) if "-->" in one.text
    ]
    builder, line = TreeBuilder(), 1
    for event, node in etree.iterwalk(root, ("start", "end"), etree.Element):
        tag = ":".join(filter(None, (node.prefix, node.tag.rpartition("}")[2])))
        if event == "end":
            builder.end(tag)
            continue
        if any("\N{REPLACEMENT CHARACTER}" in value for value in node.values()):
            raise ValueError(f"Line {node.sourceline} is not in its declared encoding, or in UTF-8. Save it as UTF-8.")
        if node is not root:
            builder.data("\n" * (node.sourceline - line))
            line = node.sourceline
        builder.start(tag, dict(node.attrib))
        builder.data((node.text or "").strip())
    return Document(builder.close(), "".join(faults[:1]))
