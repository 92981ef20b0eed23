"""Fixes as workspace edits, in the form that the client can take."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types
from pygls.capabilities import get_capability

from cuda_refactor.engine.session import disk
from cuda_refactor.engine.session.answers import Rewrite
from cuda_refactor.patch.diff import FileChange
from cuda_refactor.patch.write import write_changes

from .documents import Document, Documents


class _Promise(NamedTuple):
    content: bytes
    includers: frozenset[str]
    """The files in which a fix adds an `#include` of it."""


class Edits:
    def __init__(self, documents: Documents, params: types.InitializeParams) -> None:
        self._documents, client = documents, params.capabilities
        self._is_eglot = bool(params.client_info and params.client_info.name == "Eglot")
        self._has_versions = bool(get_capability(client, "workspace.workspace_edit.document_changes"))
        operations = get_capability(client, "workspace.workspace_edit.resource_operations") or ()
        self._can_create = self._has_versions and types.ResourceOperationKind.Create in operations
        self._promises: dict[str, _Promise] = {}

    def of(self, origin: Document, rewrites: Sequence[Rewrite]) -> types.WorkspaceEdit:
        created, edited = [], []
        for rewrite in rewrites:
            path = rewrite.before.path
            document = origin if path == origin.path else self._documents.at(path)
            uri = document.uri if document else self._documents.uri(path)
            if not document and not rewrite.before.text and not Path(path).exists():
                if not self._can_create:
                    self._promise(rewrite, rewrites)
                    continue
                created.append(types.CreateFile(uri))
            edited.append((uri, document.version if document else None, self._text_edits(rewrite, document)))
        if not self._has_versions:
            return types.WorkspaceEdit(changes={uri: edits for uri, _, edits in edited})
        changes = [
            types.TextDocumentEdit(types.OptionalVersionedTextDocumentIdentifier(uri, version), edits)
            for uri, version, edits in edited
        ]
        return types.WorkspaceEdit(document_changes=[*created, *changes])

    def _text_edits(self, rewrite: Rewrite, document: Document | None) -> list[types.TextEdit]:
        positions = document.positions if document else self._documents.positions(rewrite.before)
        texts = [positions.decode(edit.text) for edit in rewrite.edits]
        if self._is_eglot and not document and rewrite.before.text.count("\n") == rewrite.before.text.count("\r\n"):
            # Emacs drops the CRs of such a file as it loads it, and Eglot would save ours beside those that it adds.
            texts = [text.replace("\r\n", "\n") for text in texts]
        return [
            types.TextEdit(positions.range(edit.span), text) for edit, text in zip(rewrite.edits, texts, strict=True)
        ]

    def _promise(self, header: Rewrite, rewrites: Sequence[Rewrite]) -> None:
        path = header.before.path
        includers = {
            rewrite.before.path
            for rewrite in rewrites
            if not _names(rewrite.before.text, path) and any(_names(edit.text, path) for edit in rewrite.edits)
        }
        earlier = self._promises[path].includers if path in self._promises else frozenset()
        content = "".join(edit.text for edit in header.edits).encode("latin-1")
        self._promises[path] = _Promise(content, earlier | includers)

    def keep_promises(self) -> bool:
        """For a client that cannot create files: writes the support header once a fix that needs it has been made.

        Only offering a fix must leave no trace. Returns whether a file was written.
        """
        due = [path for path, promise in self._promises.items() if self._is_due(path, promise)]
        changes = [FileChange(path, None, self._promises.pop(path).content) for path in due]
        write_changes([change for change in changes if not Path(change.path).exists()])
        return bool(due)

    def _is_due(self, path: str, promise: _Promise) -> bool:
        buffers = self._documents.buffers()
        return any(_names(disk.text(includer, buffers), path) for includer in promise.includers)


def _names(text: str, header: str) -> bool:
    return f'{Path(header).name}"' in text
